package tui

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// markdownRows styles one line by itself, so that an answer can be drawn while it streams. Only marks are hidden:
// a link keeps its address.
func markdownRows(s string, width int) []row {
	body := strings.TrimLeft(s, " ")
	indent := len(s) - len(body)
	word, rest, spaced := strings.Cut(body, " ")
	var mark row
	base := plain
	switch {
	case len(body) >= 3 && strings.Trim(body, "-") == "":
		return []row{cells(strings.Repeat("┄", min(width, 24)), muted)}
	case !spaced:
	case len(word) <= 6 && strings.Trim(word, "#") == "":
		body, base = rest, chosen
	case word == "-" || word == "*" || word == "+":
		body, mark = rest, cells("• ", muted)
	case word == ">":
		body, mark, base = rest, cells("▎ ", muted), slanted
	case len(word) > 1 && len(word) < 5 && strings.TrimLeft(word, "0123456789") == ".":
		body, mark = rest, cells(word+" ", muted)
	}
	lead := join(blanks(indent), mark)
	if lead.width() > width-widestCell {
		return inline(s, plain).wrap(width, true)
	}
	rows := inline(body, base).wrap(width-lead.width(), true)
	for i := range rows {
		rows[i], lead = join(lead, rows[i]), blanks(lead.width())
	}
	return rows
}

// inline styles `code`, **strong** and *slanted* text. Underscores are left alone, since names are full of them.
func inline(s string, base ink) (r row) {
	done := 0
	for at := 0; at < len(s); at++ {
		if s[at] != '`' && s[at] != '*' {
			continue
		}
		rest := strings.TrimLeft(s[at:], s[at:at+1])
		mark := s[at : len(s)-len(rest)]
		inner, after, closed := strings.Cut(rest, mark)
		if !closed || mark[0] == '*' && !emphasis(s[:at], inner, after) {
			at += len(mark) - 1
			continue
		}
		r = append(r, cells(s[done:at], base)...)
		switch {
		case mark[0] == '`':
			r = append(r, cells(inner, code)...)
		case mark == "*":
			r = append(r, inline(inner, slanted)...)
		default:
			r = append(r, inline(inner, strong)...)
		}
		done = len(s) - len(after)
		at = done - 1
	}
	return append(r, cells(s[done:], base)...)
}

// emphasis tells stars around words from those in a*b*c, 2 * 3 * 4 or *.go and src/*.
func emphasis(before, inner, after string) bool {
	joins := func(r rune, _ int) bool {
		return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r) || r == '/' || r == '\\')
	}
	return inner != "" && strings.Trim(inner, " /") == inner && inner[0] != '.' &&
		!joins(utf8.DecodeLastRuneInString(before)) && !joins(utf8.DecodeRuneInString(after))
}
