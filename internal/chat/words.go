package chat

import (
	"fmt"
	"strings"
	"unicode"
)

// split cuts a command's arguments into words, and expands nothing. It differs from a shell where prose would trip:
// a quote opens only at the start of a word or of a flag's value, so "don't" needs no care, and a backslash
// is itself except before a space, or within double quotes before a quote or another backslash.
func split(text string) (words []string, _ error) {
	var word strings.Builder
	var started bool
	var closer rune // of the open quote
	runes := []rune(text)
	for i := 0; i < len(runes); i++ {
		r, next := runes[i], rune(0)
		if i+1 < len(runes) {
			next = runes[i+1]
		}
		switch {
		case r == '\\' && (closer == '"' && (next == '"' || next == '\\') || closer == 0 && next == ' '):
			word.WriteRune(next)
			i, started = i+1, true
		case closer != 0 && r == closer:
			closer = 0
		case closer != 0:
			word.WriteRune(r)
		case unicode.IsSpace(r):
			if started {
				words, started = append(words, word.String()), false
				word.Reset()
			}
		case closerOf(r) != 0 && (!started || runes[i-1] == '=' && strings.HasPrefix(word.String(), "-")):
			closer, started = closerOf(r), true
		default:
			word.WriteRune(r)
			started = true
		}
	}
	if closer != 0 {
		return nil, fmt.Errorf("a quote is not closed; end it with %c", closer)
	} else if started {
		words = append(words, word.String())
	}
	return words, nil
}

func closerOf(r rune) rune {
	switch r {
	case '"', '\'':
		return r
	case '“':
		return '”'
	case '‘':
		return '’'
	}
	return 0
}
