package shield

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// colour matches what `grep --color` puts in the middle of a word, and tput before one.
var colour = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b(?:\[[0-9;:?]*[A-Za-z]|\(B)`) })

// plain undoes what hides a word from a pattern and not from a model: JSON's escapes at any depth,
// colours, invisible characters and the zeros of UTF-16. Every line keeps its number.
func plain(text string) string {
	text = unescape(text)
	if strings.Contains(text, "\x1b") {
		text = colour().ReplaceAllLiteralString(text, "")
	}
	if strings.Contains(text, "\x00") {
		text = separate([]byte(text))
	}
	return strings.Map(func(r rune) rune {
		switch r {
		case 0, '\u00ad', '\u200b', '\u200c', '\u200d', '\u2060', '\ufeff':
			return -1
		case '\u00a0':
			return ' '
		}
		return r
	}, text)
}

// separate makes a space of each zero that ends an entry, as in a process's environment. Those of UTF-16 are two bytes apart.
func separate(b []byte) string {
	for i, c := range b {
		if c == 0 && (i < 2 || b[i-2] != 0) && (i+2 >= len(b) || b[i+2] != 0) {
			b[i] = ' '
		}
	}
	return string(b)
}

func unescape(text string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	var b strings.Builder
	b.Grow(len(text))
	for {
		before, after, escaped := strings.Cut(text, `\`)
		b.WriteString(before)
		if text = strings.TrimLeft(after, `\`); !escaped || text == "" {
			return b.String()
		}
		switch text[0] {
		case '"', '/':
			continue
		case 'n', 'r', 't':
			b.WriteByte(' ')
			text = text[1:]
			continue
		case 'u':
			if r, err := strconv.ParseUint(text[1:min(5, len(text))], 16, 16); err == nil && len(text) >= 5 {
				if text = text[5:]; r == '\n' {
					r = ' '
				}
				b.WriteRune(rune(r))
				continue
			}
		}
		b.WriteByte('\\')
	}
}
