package files

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// SearchTime lets a test shorten it.
var SearchTime = &searchTime

func TestWordsHideNoMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(parts ...string) (joined string) {
		for range random.IntN(7) {
			joined += parts[random.IntN(len(parts))]
		}
		return joined
	}
	for range 5000 {
		p, err := compile(text("k", "Ks", "s", "\u212a", "\u017f", "(?i)", "|", "?", "+", "*", "{0}", "(k|sK)", "(s|)", "[Kk]", `\b`, "."))
		for i := 0; i < 30 && err == nil; i++ {
			line := text("k", "K", "s", "S", " ", "\u212a", "\u017f", "\xff")
			if got, want := p.find(t.Context(), []byte(line)), p.expression.FindStringIndex(line); !slices.Equal(got, want) {
				t.Fatalf("%v in %q: %v, want %v", p.expression, line, got, want)
			}
		}
	}
	if p, _ := compile(`(?i)\b(Foo|bar)\w+`); p.mayMatch([]byte("fo ba")) {
		t.Error("a line with none of the words is not passed over")
	}
}
