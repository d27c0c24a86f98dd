package skills

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// MaxQuery is the longest query, in bytes.
const MaxQuery = 4 << 10

// Rank says how well a skill matches a query. Compare two with slices.Compare: more is better.
// It is nil for no match, and otherwise the words of the longest trigger that the query holds whole,
// whether the query is the name, and how many of its words are in the name, and in the triggers or the description.
func Rank(h Header, query string) []int {
	asked, rank := words(query), make([]int, 4)
	for _, trigger := range h.Triggers {
		if phrase := words(trigger); strings.Contains(spaced(asked), spaced(phrase)) {
			rank[0] = max(rank[0], len(phrase))
		}
	}
	name, about := spaced(words(h.Name)), spaced(words(h.Description+" "+strings.Join(h.Triggers, " ")))
	if spaced(asked) == name {
		rank[1] = 1
	}
	for _, word := range slices.Compact(slices.Sorted(slices.Values(asked))) {
		if len(asked) > 1 && strings.Contains(filler, " "+word+" ") {
			continue
		}
		for i, text := range []string{name, about} {
			if strings.Contains(text, " "+word) { // the start of a word will do
				rank[2+i]++
			}
		}
	}
	if slices.Max(rank) == 0 {
		return nil
	}
	return rank
}

// filler is in nearly every description.
const filler = " a an and for how i in is it me my of on or the this to use when with "

func spaced(words []string) string { return " " + strings.Join(words, " ") + " " }

// words folds case and width. In scripts that have no spaces, each character is a word.
func words(text string) []string {
	var split strings.Builder
	for _, r := range strings.ToLower(norm.NFKC.String(text)) {
		switch {
		case unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai):
			split.WriteString(" " + string(r) + " ")
		case unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark):
			split.WriteRune(r)
		default:
			split.WriteByte(' ')
		}
	}
	return strings.Fields(split.String())
}
