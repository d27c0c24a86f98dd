package tui

import "strings"

// syntax is how a text or a line is read.
type syntax uint8

const (
	prose    syntax = iota
	markdown        // with fences, which switch to another syntax
	output          // of a program: laid out already, and it may hold a diff
	verbatim
	diff
	hunk  // a diff's line after its first @@
	fence // opens or closes a block of code
)

// line is a line of a text, or one chunk of a long one.
type line struct {
	start, end int
	number     int
	syntax     syntax
	first      byte   // of the whole line, which gives a diff's colour
	continued  bool   // it is not the first chunk
	fence      string // the mark that opened the block of code that it is in
	block      syntax // that block's syntax
}

// text is split into lines only once it is looked at, and then only as far as it is new.
type text struct {
	source  string
	syntax  syntax
	exact   bool // a carriage return is no part of a line break
	growing *strings.Builder
	known   []line
	scanned int
}

func (t *text) add(delta string) {
	if t.growing == nil {
		t.growing = new(strings.Builder)
		t.growing.WriteString(t.source)
	}
	t.growing.WriteString(delta)
	t.source = t.growing.String()
}

func (t *text) lines() []line {
	if t.scanned == len(t.source) {
		return t.known
	}
	var at int
	var last line
	if n := len(t.known) - 1; n >= 0 { // the last line may have grown
		if at, t.known = t.known[n].start, t.known[:n]; n > 0 {
			last = t.known[n-1]
		}
	}
	for at < len(t.source) {
		rest := t.source[at:]
		s, _, ended := strings.Cut(rest[:min(len(rest), chunk+1)], "\n")
		next := at + len(s) + 1
		if !ended {
			s = s[:chunkEnd(s)]
			next = at + len(s)
		} else if !t.exact {
			s = strings.TrimSuffix(s, "\r")
		}
		if last.continued = at > 0 && t.source[at-1] != '\n'; !last.continued {
			last = t.classify(s, last)
		}
		last.start, last.end = at, at+len(s)
		t.known, at = append(t.known, last), next
	}
	t.scanned = len(t.source)
	return t.known
}

func (t *text) classify(s string, before line) line {
	l := line{number: before.number + 1, syntax: t.syntax, fence: before.fence, block: before.block}
	if s != "" {
		l.first = s[0]
	}
	if t.syntax == markdown {
		bare := strings.TrimSpace(s)
		switch mark := fenceMark(bare); {
		case l.fence == "" && mark != "":
			l.syntax, l.fence, l.block = fence, mark, verbatim
			if language := strings.TrimSpace(bare[len(mark):]); language == "diff" || language == "patch" {
				l.block = diff
			}
		case l.fence != "" && mark == bare && strings.HasPrefix(mark, l.fence):
			l.syntax, l.fence = fence, ""
		case l.fence != "":
			l.syntax = l.block
		}
	}
	switch {
	case l.syntax != diff && l.syntax != output:
	case strings.HasPrefix(s, "@@ -"), before.syntax == hunk && strings.IndexByte(`+- \`, l.first) >= 0:
		l.syntax = hunk
	}
	return l
}

// fenceMark returns the backticks or tildes with which a fence begins.
func fenceMark(s string) string {
	if !strings.HasPrefix(s, "```") && !strings.HasPrefix(s, "~~~") {
		return ""
	}
	rest := strings.TrimLeft(s, s[:1])
	if strings.Contains(rest, "`") {
		return ""
	}
	return s[:len(s)-len(rest)]
}

// diffInk colours a line of a diff. Within a hunk, "--- x" is a removed line and no file's name.
func diffInk(s string, l line) ink {
	switch {
	case l.syntax == diff && (strings.HasPrefix(s, "--- ") || strings.HasPrefix(s, "+++ ") || strings.HasPrefix(s, "diff ")):
		return strong
	case l.first == '+':
		return good
	case l.first == '-':
		return bad
	case l.first == '@':
		return accent
	}
	return plain
}
