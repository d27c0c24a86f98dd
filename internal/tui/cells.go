package tui

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"cordon/internal/termtext"

	"github.com/charmbracelet/x/ansi"
)

// cell is one harmless character as it is drawn. All text becomes cells before it reaches the terminal.
type cell struct {
	text  string
	width int
	at    int // its offset in the source
	ink   ink
}

type row []cell

const (
	tabStop = 4
	// widestCell is the width of a spelled \U0010ffff.
	widestCell = 10
	// longestCluster holds any emoji, but no pile of marks that would cover other rows.
	longestCluster = 48
	// chunk bounds the text that is laid out at once, so that one huge line costs no more than many short ones.
	chunk = 4096
)

// cells spells out whatever a terminal would obey or not show, line breaks included.
func cells(s string, i ink) row { return split(s, i, false) }

// exactCells also shows tabs, trailing and unusual spaces, and the invisible parts of visible characters.
func exactCells(s string, i ink) row { return split(s, i, true) }

func split(s string, i ink, exact bool) row {
	r := make(row, 0, len(s))
	column, trailing := 0, len(strings.TrimRight(s, " "))
	add := func(c cell) { r, column = append(r, c), column+c.width }
	for at := 0; at < len(s); {
		text, width := cluster(s[at:])
		switch {
		case text == "\t" && exact:
			width = tabStop - column%tabStop
			add(cell{"→" + strings.Repeat(" ", width-1), width, at, muted})
		case text == "\t":
			width = tabStop - column%tabStop
			add(cell{strings.Repeat(" ", width), width, at, i})
		case exact && at >= trailing && at > 0:
			add(cell{"·", 1, at, muted})
		case width > 0 && width <= widestCell && len(text) <= longestCluster && !conceals(text, exact):
			add(cell{text, width, at, i})
		default:
			for offset, char := range text {
				add(spell(text[offset:], char, at+offset, i))
			}
		}
		at += len(text)
	}
	return r
}

// cluster returns the first character of s, and the most columns that a terminal may give it.
func cluster(s string) (string, int) {
	if s[0] >= ' ' && s[0] <= '~' && (len(s) == 1 || s[1] < utf8.RuneSelf) {
		return s[:1], 1
	}
	if char, size := utf8.DecodeRuneInString(s); char < ' ' || char == utf8.RuneError && size == 1 {
		return s[:1], 0
	}
	text, width := ansi.FirstGraphemeCluster(s, ansi.GraphemeWidth)
	if width == 0 {
		return text, 0
	}
	return text, max(width, ansi.StringWidthWc(text))
}

func conceals(text string, exact bool) bool {
	if len(text) == 1 {
		return text[0] < ' ' || text[0] > '~'
	}
	return !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool {
		return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp, unicode.Bidi_Control) || exact && invisible(r)
	})
}

func invisible(r rune) bool {
	const blankBraille = 0x2800
	return !unicode.IsPrint(r) || r == blankBraille || unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// spell draws char, with which s begins, by itself.
func spell(s string, char rune, at int, i ink) cell {
	_, size := utf8.DecodeRuneInString(s)
	text := termtext.Line(s[:size])
	if text == s[:size] {
		if _, width := cluster(text); width > 0 && !invisible(char) && !unicode.IsMark(char) {
			return cell{text, width, at, i}
		}
		text = strings.Trim(fmt.Sprintf("%+q", char), "'")
	}
	return cell{text, len(text), at, spelled}
}

func (r row) width() (n int) {
	for _, c := range r {
		n += c.width
	}
	return n
}

func join(rows ...row) row { return slices.Concat(rows...) }

func blanks(n int) row { return cells(strings.Repeat(" ", max(n, 0)), plain) }

// fits counts the cells that have room.
func (r row) fits(width int) int {
	for i, c := range r {
		if width -= c.width; width < 0 {
			return i
		}
	}
	return len(r)
}

// clip ends a row that is too long with an ellipsis.
func (r row) clip(width int) row {
	switch {
	case r.fits(width) == len(r):
		return r
	case width < 1:
		return nil
	}
	return join(r[:r.fits(width-1)], cells("…", muted))
}

// label is as much of s as one row can hold.
func label(s string, i ink, width int) row { return cells(s[:chunkEnd(s)], i).clip(width) }

// wrap breaks a row, after spaces if words is set. It drops no cell, and returns at least one row.
func (r row) wrap(width int, words bool) (rows []row) {
	for {
		n := max(r.fits(width), 1)
		if n >= len(r) {
			return append(rows, r)
		}
		for i := n; words && i > n/2; i-- {
			if r[i-1].text == " " {
				n = i
				break
			}
		}
		rows, r = append(rows, r[:n:n]), r[n:]
	}
}

// chunkEnd is where the first chunk of s ends: after a space if one is near, and never within a rune.
func chunkEnd(s string) int {
	if len(s) <= chunk {
		return len(s)
	}
	const near = 64
	if i := strings.LastIndexByte(s[chunk-near:chunk], ' '); i >= 0 {
		return chunk - near + i + 1
	}
	end := chunk
	for end > chunk-utf8.UTFMax && !utf8.RuneStart(s[end]) {
		end--
	}
	return end
}
