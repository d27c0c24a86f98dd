package termtext

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Prose is for a result that a program may read as well as a person. It spells out only what a terminal would obey,
// and so keeps tabs, unusual spaces and joiners.
func Prose(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		layout := r == '\n' || r == '\t' || strings.HasPrefix(s, "\r\n")
		if !layout && (unicode.IsControl(r) || reorders(r) || r == utf8.RuneError) {
			b.WriteString(Line(s[:size]))
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// reorders reports whether r overrides the direction of the text after it.
func reorders(r rune) bool { return r >= 0x202a && r <= 0x202e || r >= 0x2066 && r <= 0x2069 }
