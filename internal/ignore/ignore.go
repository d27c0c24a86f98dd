// Package ignore says which paths a tree's .gitignore files cover.
package ignore

import (
	"bytes"
	"strings"

	"github.com/git-pkgs/gitignore"
)

// Beyond these limits a file's patterns are passed over, so less is ignored.
const (
	MaxSize  = 1 << 20 // bytes in one file
	maxLines = 10_000  // in all the files above one path
)

// Patterns are those in force in one directory. nil has none.
type Patterns struct {
	outer   *Patterns
	dir     string
	matcher *gitignore.Matcher
	lines   int
}

// With returns the patterns in force in dir, which is "." or a path from the top, given the text of its own.
func (p *Patterns) With(dir string, text []byte) *Patterns {
	inner := &Patterns{p, dir + "/", gitignore.New(""), bytes.Count(text, []byte("\n"))}
	if p != nil {
		inner.lines += p.lines
	}
	if len(text) == 0 || inner.lines > maxLines {
		return p
	}
	inner.matcher.AddPatterns(bytes.TrimPrefix(text, []byte("\ufeff")), "")
	return inner
}

// Cover reports whether an entry of the directory is ignored. The innermost file that names it decides.
func (p *Patterns) Cover(path string, isDir bool) bool {
	if isDir {
		path += "/"
	}
	for ; p != nil; p = p.outer {
		if match := p.matcher.MatchDetail(strings.TrimPrefix(path, p.dir)); match.Matched {
			return match.Ignored
		}
	}
	return false
}
