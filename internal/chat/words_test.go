package chat

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestSplit(t *testing.T) {
	for text, want := range map[string][]string{
		"  a\tb\n\u3000漢字 ":              {"a", "b", "漢字"},
		`"a b" 'c "d"' "" “e f” ‘g h’`:   {"a b", `c "d"`, "", "e f", "g h"},
		`don't say 5" x='y`:              {"don't", "say", `5"`, "x='y"},
		`--tag="a b" my\ file "a b"/c`:   {"--tag=a b", "my file", "a b/c"},
		`\d+ "\"\\\n" '\'`:               {`\d+`, `"\\n`, `\`},
		"$HOME ~ * $(id) `id` a;b # | >": {"$HOME", "~", "*", "$(id)", "`id`", "a;b", "#", "|", ">"},
	} {
		if got, err := split(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
}

// Any text can be quoted, and an open quote yields nothing.
func FuzzSplit(f *testing.F) {
	f.Add(`a "b\`)
	f.Add("'\n“ -x=\"")
	f.Fuzz(func(t *testing.T, text string) {
		if !utf8.ValidString(text) {
			return
		}
		open := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text)
		if got, err := split("first " + open + `" last`); err != nil || !slices.Equal(got, []string{"first", text, "last"}) {
			t.Fatalf("got %q, %v", got, err)
		}
		if got, err := split("first " + open); err == nil || got != nil {
			t.Fatalf("got %q from an open quote", got)
		}
	})
}
