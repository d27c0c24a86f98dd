package stage

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"

	"cordon/internal/filetree"
)

// maxIgnoreLines bounds the patterns of one path. Those of a file beyond it are passed over, so more is shown.
const maxIgnoreLines = 10_000

// markIgnored marks what the tree's own .gitignore files cover.
func markIgnored(place filetree.Place, t filetree.Tree) {
	type level struct {
		dir     string
		matcher *gitignore.Matcher
		lines   int
	}
	var levels []level
	ignoredDir := ""
	for i := range t {
		e := &t[i]
		if e.Ignored = ignoredDir != "" && filetree.Within(ignoredDir, e.Path); e.Ignored {
			continue
		}
		levels = slices.DeleteFunc(levels, func(l level) bool { return !filetree.Within(l.dir, e.Path) })
		lines := 0
		for _, l := range levels { // the innermost file that names it decides
			name := strings.TrimPrefix(e.Path, l.dir+"/")
			if lines += l.lines; e.IsDir() {
				name += "/"
			}
			if match := l.matcher.MatchDetail(name); match.Matched {
				e.Ignored = match.Ignored
			}
		}
		if e.Ignored {
			ignoredDir = e.Path
		} else if !e.IsDir() {
			continue
		} else if file := t.Find(path.Join(e.Path, ".gitignore")); file.IsFile() && file.Size < 1<<20 {
			data, _ := place.Read(file) // Git passes over one that it cannot read
			if l := (level{e.Path, gitignore.New(""), bytes.Count(data, []byte("\n"))}); lines+l.lines <= maxIgnoreLines {
				l.matcher.AddPatterns(data, "")
				levels = append(levels, l)
			}
		}
	}
}
