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

// Patterns are those in force in one directory. nil has none. They are not for concurrent use.
type Patterns struct {
	outer   *Patterns
	dir     string
	text    []byte
	matcher *gitignore.Matcher
	whole   *gitignore.Matcher // with the outer ones too, once that is needed
	lines   int
}

// With returns the patterns in force in dir, which is "." or a path from the top, given the text of its own.
func (p *Patterns) With(dir string, text []byte) *Patterns {
	inner := &Patterns{outer: p, dir: dir + "/", text: text, matcher: gitignore.New(""), lines: bytes.Count(text, []byte("\n"))}
	if p != nil {
		inner.lines += p.lines
	}
	if len(text) == 0 || inner.lines > maxLines {
		return p
	}
	inner.matcher.AddPatterns(text, "")
	return inner
}

// Cover reports whether an entry of the directory is ignored. The innermost file that names it decides.
func (p *Patterns) Cover(path string, isDir bool) bool {
	if isDir {
		path += "/"
	}
	for level := p; level != nil; level = level.outer {
		match := level.matcher.MatchDetail(strings.TrimPrefix(path, level.dir))
		if !match.Matched {
			continue
		} else if !match.Ignored || level == p {
			return match.Ignored
		}
		// An outer file also matches all that is in a directory which it names, even if an inner one takes that back.
		if p.whole == nil {
			p.whole = gitignore.New("")
			p.addTo(p.whole)
		}
		return p.whole.Match(path)
	}
	return false
}

func (p *Patterns) addTo(m *gitignore.Matcher) {
	if p != nil {
		p.outer.addTo(m)
		m.AddPatterns(p.text, strings.TrimSuffix(strings.TrimPrefix(p.dir, "./"), "/"))
	}
}
