package stage

import (
	"path"

	"cordon/internal/filetree"
	"cordon/internal/ignore"
)

// markIgnored marks what the tree's own .gitignore files cover.
func markIgnored(place filetree.Place, t filetree.Tree) {
	within := map[string]*ignore.Patterns{}
	ignoredDir := ""
	for i := range t {
		e := &t[i]
		if e.Ignored = ignoredDir != "" && filetree.Within(ignoredDir, e.Path); e.Ignored {
			continue
		}
		patterns := within[path.Dir(e.Path)]
		if e.Ignored = patterns.Cover(e.Path, e.IsDir()); e.Ignored {
			ignoredDir = e.Path
		} else if e.IsDir() {
			if file := t.Find(path.Join(e.Path, ".gitignore")); file.IsFile() && file.Size < ignore.MaxSize {
				data, _ := place.Read(file) // Git passes over one that it cannot read
				patterns = patterns.With(e.Path, data)
			}
			within[e.Path] = patterns
		}
	}
}
