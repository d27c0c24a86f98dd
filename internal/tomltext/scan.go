package tomltext

import (
	"fmt"
	"strings"

	"github.com/BurntSushi/toml"
)

// The decoder's time grows with the square of a key's depth, and with its length times the number of keys below it.
const (
	maxNesting = 8
	maxKeySize = 128
)

// Mark is the position of one key or table header.
type Mark struct {
	Key     toml.Key
	Line    int
	Header  bool
	Element int   // for a key in a list of inline tables, which table, counting from 1
	Items   []int // the line of each item, if the value is a list

	// The offsets of its line, of its value, and past its last byte. All are 0 for a key in an inline table.
	Start, Value, End int
}

// scan enforces the limits before the decoder sees the text, and finds the lines
// that the decoder does not report. For valid TOML, it returns one mark for each
// of toml.MetaData.Keys, in the same order. On failure it returns the line.
func scan(text string, start, longestKey int) (marks []Mark, line int, err error) {
	var (
		open       []byte // the unclosed brackets
		inValue    bool   // past the = of a top-level line
		wantItem   bool   // at the start of a list item
		size, dots int    // of the key or value being read
		element    int
		outer      = -1 // the mark that starts this line
	)
	line = 1
	for i := start; i < len(text); i++ {
		c := text[i]
		significant := !strings.ContainsRune(" \t\r\n#", rune(c))
		if significant && inValue && outer >= 0 && marks[outer].Value == 0 {
			marks[outer].Value = i
		}
		if wantItem && len(marks) > 0 && significant && c != ']' {
			last := &marks[len(marks)-1]
			last.Items, wantItem = append(last.Items, line), false
		}
		if size > longestKey && (c == '=' || c == ']' && !inValue) {
			return nil, line, fmt.Errorf("a key is longer than the limit of %d bytes; no valid key is, so remove it", longestKey)
		}
		switch c {
		case ' ', '\t', '\r':
		case '\n':
			line++
			if len(open) == 0 {
				inValue, size, dots, element, outer, start = false, 0, 0, 0, -1, i+1
			}
		case '#':
			for i+1 < len(text) && text[i+1] != '\n' {
				i++
			}
		case '"', '\'':
			n := stringSize(text[i:])
			line += strings.Count(text[i:i+n], "\n")
			size += n
			i += n - 1
		case '=':
			marks = append(marks, Mark{Line: line, Element: element})
			if len(open) == 0 {
				outer = len(marks) - 1
				marks[outer].Start = start
			}
			inValue, size, dots = true, 0, 0
		case '[', '{':
			if !inValue && len(open) == 0 {
				marks = append(marks, Mark{Line: line, Header: true, Start: start})
				outer = len(marks) - 1
			}
			if c == '{' && len(open) == 1 {
				element++
			}
			open = append(open, c)
			wantItem, size, dots = inValue && c == '[', 0, 0
		case ']', '}':
			open = open[:max(len(open)-1, 0)]
			wantItem, size, dots = false, 0, 0
		case ',':
			wantItem, size, dots = len(open) > 0 && open[len(open)-1] == '[', 0, 0
		case '.':
			dots++
		default:
			size++
		}
		if significant && outer >= 0 {
			marks[outer].End = i + 1
		}
		if len(open) > maxNesting || dots >= maxNesting {
			return nil, line, fmt.Errorf("brackets or dotted keys nest deeper than the limit of %d; no valid key does, so look for a missing bracket or quote", maxNesting)
		}
	}
	return marks, 0, nil
}

// stringSize measures the TOML string at the start of text, with its quotes.
// An unclosed string takes the rest, since the decoder stops there anyway.
func stringSize(text string) int {
	delimiter := text[:1]
	if len(text) >= 3 && text[1] == text[0] && text[2] == text[0] {
		delimiter = text[:3]
	}
	for i := len(delimiter); i < len(text); i++ {
		switch {
		case text[i] == '\\' && text[0] == '"':
			i++
		case text[i] == '\n' && len(delimiter) == 1:
			return len(text)
		case strings.HasPrefix(text[i:], delimiter):
			end := i + len(delimiter)
			for len(delimiter) == 3 && end < len(text) && text[end] == text[0] {
				end++ // the content itself may end in quotes
			}
			return end
		}
	}
	return len(text)
}
