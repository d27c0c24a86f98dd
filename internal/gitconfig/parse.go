// Package gitconfig reads, filters and edits Git's configuration files without running Git.
//
// What Cordon shows to a step, and what it accepts from one, depends on reading
// a file exactly as Git does, and an edit has to keep the user's other bytes.
package gitconfig

import (
	"bytes"
	"fmt"
	"strings"
)

// MaxSize is the largest configuration file that callers should read.
const MaxSize = 16 << 20

// Entry is one setting. Section and Name are in lower case.
type Entry struct {
	Section, Subsection, Name, Value string
	Bare                             bool // no "=", which Git reads as true
}

// Key is the dotted name that `git config` prints.
func (e Entry) Key() string {
	if e.Subsection == "" {
		return e.Section + "." + e.Name
	}
	return e.Section + "." + e.Subsection + "." + e.Name
}

// Last returns the value that Git would use for key, or "".
func Last(entries []Entry, key string) string {
	for i := len(entries) - 1; i >= 0; i-- {
		if entries[i].Key() == key {
			return entries[i].Value
		}
	}
	return ""
}

// item is an entry, or a section header if it has no name, and where it lies in the file.
type item struct {
	Entry
	start, end int
}

// Parse returns a file's entries in order. It does not follow includes.
func Parse(data []byte) ([]Entry, error) {
	items, err := scan(data)
	var entries []Entry
	for _, it := range items {
		if it.Name != "" {
			entries = append(entries, it.Entry)
		}
	}
	return entries, err
}

type scanner struct {
	data []byte
	pos  int
}

// next returns the next byte, with CRLF and the end of the file as a line feed.
func (s *scanner) next() byte {
	if s.pos == len(s.data) {
		return '\n'
	}
	if bytes.HasPrefix(s.data[s.pos:], []byte("\r\n")) {
		s.pos++
	}
	s.pos++
	return s.data[s.pos-1]
}

func (s *scanner) skipLine() {
	for s.next() != '\n' {
		continue
	}
}

func scan(data []byte) ([]item, error) {
	s := scanner{data, len(data) - len(bytes.TrimPrefix(data, []byte("\ufeff")))}
	var items []item
	var section Entry
	for s.pos < len(data) {
		start, ok := s.pos, true
		switch c := s.next(); {
		case c == '\n' || blank(c):
		case c == '#' || c == ';':
			s.skipLine()
		case c == '[':
			section, ok = s.header()
			items = append(items, item{section, start, s.pos})
		case letter(c):
			e := section
			ok = s.entry(&e, c)
			items = append(items, item{e, start, s.pos})
		default:
			ok = false
		}
		if !ok {
			return nil, fmt.Errorf("line %d is not valid Git configuration", 1+bytes.Count(data[:start], []byte("\n")))
		}
	}
	return items, nil
}

func (s *scanner) header() (e Entry, ok bool) {
	var name []byte
	c := s.next()
	for ; keyChar(c) || c == '.'; c = s.next() {
		name = append(name, c)
	}
	name = bytes.ToLower(name)
	if blank(c) {
		for blank(c) {
			c = s.next()
		}
		if c != '"' {
			return e, false
		}
		name = append(name, '.')
		for c = s.next(); c != '"'; c = s.next() {
			if c == '\\' {
				c = s.next()
			}
			if c == '\n' || c == 0 {
				return e, false
			}
			name = append(name, c)
		}
		c = s.next()
	}
	e.Section, e.Subsection, _ = strings.Cut(string(name), ".")
	return e, c == ']' && len(name) > 0
}

func (s *scanner) entry(e *Entry, c byte) bool {
	var name []byte
	for ; keyChar(c); c = s.next() {
		name = append(name, c)
	}
	e.Name = strings.ToLower(string(name))
	for c == ' ' || c == '\t' {
		c = s.next()
	}
	if e.Bare = c == '\n'; e.Bare {
		return true
	}
	return c == '=' && s.value(e)
}

func (s *scanner) value(e *Entry) bool {
	var value, spaces []byte
	for quoted := false; ; {
		c := s.next()
		if !quoted && (c == '#' || c == ';') {
			s.skipLine()
			c = '\n'
		}
		if c == '\n' {
			e.Value, _, _ = strings.Cut(string(value), "\x00") // Git's strings end there
			return !quoted
		}
		if !quoted && blank(c) {
			if len(value) > 0 {
				spaces = append(spaces, c)
			}
			continue
		}
		value, spaces = append(value, spaces...), spaces[:0]
		switch c {
		case '"':
			quoted = !quoted
		case '\\':
			if c = s.next(); c == '\n' {
				continue
			}
			i := strings.IndexByte(`tbn\"`, c)
			if i < 0 {
				return false
			}
			value = append(value, "\t\b\n\\\""[i])
		default:
			value = append(value, c)
		}
	}
}

func blank(c byte) bool   { return c == ' ' || c == '\t' || c == '\r' }
func letter(c byte) bool  { return c|0x20 >= 'a' && c|0x20 <= 'z' }
func keyChar(c byte) bool { return letter(c) || c >= '0' && c <= '9' || c == '-' }
