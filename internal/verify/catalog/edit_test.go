package catalog_test

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/internal/verify/catalog"
)

func TestMain(m *testing.M) { os.Exit(testenv.Seeded(m)) }

func TestEditsChangeNothingElse(t *testing.T) {
	type fields = catalog.Fields
	const tolerance = "  [checks.tolerance]\n  relative = 1e-6\n  absolute = 0\n"
	for _, c := range []struct {
		id      string
		set     fields // nil removes the check
		changes []string
	}{
		{"unit", fields{"id": "quick"}, []string{`"unit" #`, `"quick" #`}},
		{"unit", fields{"timeout": "1m", "tags": nil}, []string{`tags = ["go", "test"]`, `timeout = "1m"`}},
		{"grid", fields{"tolerance": map[string]any{"ulp": 4, "relative": 0.5}}, []string{tolerance, "  tolerance = { relative = 0.5, ulp = 4 }\n"}},
		{"grid", fields{"tags": []string{"a"}}, []string{"  reference", "  tags = [\"a\"]\n  reference"}},
		{"grid", fields{"kind": "perf-budget", "budget": "1s"}, []string{"numeric-compare", "perf-budget", `reference = "./tests/grid.json"`, `budget = "1s"`, tolerance, ""}},
		{"solver", fields{"baseline": "b.json"}, []string{"budget = \"2s\"\n", "", "0.25\n", "0.25\nbaseline = \"b.json\"\n"}},
		{"solver", fields{"kind": nil}, []string{"kind = \"perf-budget\"\n", "", "budget = \"2s\"\ntolerance.relative = 0.25\n", ""}},
		{"solver", nil, []string{sample[strings.LastIndex(sample, "\n[[checks]]"):], ""}},
		{"unit", nil, []string{sample[strings.Index(sample, "[[checks]]"):strings.Index(sample, "# Numbers")], ""}},
	} {
		wanted := spellings(strings.NewReplacer(c.changes...).Replace(sample))
		for i, text := range spellings(sample) {
			got, err := catalog.Set(text, c.id, c.set)
			if c.set == nil {
				got, err = catalog.Remove(text, c.id)
			}
			if fixture.Must(t, err); got != wanted[i] && got != wanted[0] {
				t.Errorf("%s %v: got\n%s\nwant\n%s", c.id, c.set, got, wanted[i])
			}
			plain(t, got)
		}
	}
}

func TestEditRepairsABrokenCheck(t *testing.T) {
	text, err := catalog.Set(strings.Replace(sample, `["./solve"]`, `"solve it"`, 1), "solver", catalog.Fields{"command": []string{"./solve"}})
	if fixture.Must(t, err); text != sample {
		t.Errorf("got\n%s", text)
	}
	_, err = catalog.Add("version = 1\nchecks = []", catalog.Fields{"id": "a"})
	fixture.Fails(t, err, ":2: checks:", "[[checks]]")
}

// Whatever a value holds, it stays that value: it adds no key and no check.
func TestAnyTextStaysText(t *testing.T) {
	piece := rapid.SampledFrom([]string{`"`, `'''`, `\`, "\n", "\r", "#", "]", "\n[[checks]]\nid = 'x'", "\x1b[2J", "\x7f", "é", "\u2028", " ", "a"})
	word := rapid.Map(rapid.SliceOfN(piece, 0, 6), func(pieces []string) string { return strings.Join(pieces, "") })
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.SampledFrom(spellings(sample)).Draw(t, "text")
		command := append([]string{"run"}, rapid.SliceOfN(word, 0, 4).Draw(t, "arguments")...)
		want := plain(t, text)
		i := rapid.IntRange(0, len(want)-1).Draw(t, "check")
		want[i].Command = command
		text, addErr := catalog.Add(text, catalog.Fields{"id": "new", "command": command})
		text, setErr := catalog.Set(text, want[i].ID, catalog.Fields{"command": command})
		if got := plain(t, text); addErr != nil || setErr != nil || len(got) != 4 || !reflect.DeepEqual(got[:3], want) || !slices.Equal(got[3].Command, command) {
			t.Fatalf("%v, %v:\n%s", addErr, setErr, text)
		}
	})
}
