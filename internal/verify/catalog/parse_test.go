package catalog_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/BurntSushi/toml"

	"cordon/internal/testenv/fixture"
	"cordon/internal/verify/catalog"
)

const sample = `# Our checks.
version = 1

[[checks]] # the quick one
id = "unit" # stable
description = "  Run the tests "
command = [
  "go", # the toolchain
  "test",
]
tags = ["go", "test"]

# Numbers.
[[checks]]
  id = 'grid'
  kind = "numeric-compare"
  command = ["python3", "grid.py"]
  reference = "./tests/grid.json"
  [checks.tolerance]
  relative = 1e-6
  absolute = 0

[[checks]]
id = "solver"
kind = "perf-budget"
command = ["./solve"]
cwd = "bin/"
timeout = "2m"
budget = "2s"
tolerance.relative = 0.25
`

// plain is what a catalog says, without its lines.
func plain(t interface{ Fatalf(string, ...any) }, text string) (checks []catalog.Check) {
	c, err := catalog.Parse([]byte(text))
	if err != nil {
		t.Fatalf("%v in:\n%s", err, text)
	}
	for _, c := range c.Checks {
		checks = append(checks, catalog.Check{
			ID: c.ID, Description: c.Description, Command: c.Command, Kind: c.Kind, Dir: c.Dir, Timeout: c.Timeout, Tags: append([]string(nil), c.Tags...),
			Reference: c.Reference, Tolerance: c.Tolerance, Budget: c.Budget, Baseline: c.Baseline,
		})
	}
	return checks
}

func spellings(text string) []string {
	return []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), strings.TrimSpace(text)}
}

func TestParse(t *testing.T) {
	want := []catalog.Check{
		{ID: "unit", Description: "Run the tests", Command: []string{"go", "test"}, Kind: "command", Dir: ".", Timeout: 15 * time.Minute, Tags: []string{"go", "test"}},
		{
			ID: "grid", Command: []string{"python3", "grid.py"}, Kind: "numeric-compare", Dir: ".", Timeout: 15 * time.Minute,
			Reference: "tests/grid.json", Tolerance: catalog.Tolerance{Relative: new(1e-6), Absolute: new(0.0)},
		},
		{
			ID: "solver", Command: []string{"./solve"}, Kind: "perf-budget", Dir: "bin", Timeout: 2 * time.Minute,
			Budget: 2 * time.Second, Tolerance: catalog.Tolerance{Relative: new(0.25)},
		},
	}
	for _, text := range spellings(sample) {
		if got := plain(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v from %q", got, text)
		}
	}
}

func list(n int, item func(i int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, "")
}

func TestEachLimitIsExact(t *testing.T) {
	const head, named = "version = 1\n[[checks]]\n", "version = 1\n[[checks]]\nid = 'a'\ncommand = ['x']\n"
	x := func(n int) string { return strings.Repeat("x", n) }
	for _, limit := range []struct {
		most int
		text func(n int) string
	}{
		{64, func(n int) string { return head + "command = ['x']\nid = '" + x(n) + "'" }},
		{512, func(n int) string { return named + "description = '" + x(n) + "'" }},
		{64, func(n int) string { return head + "id = 'a'\ncommand = [" + strings.Repeat("'x',", n) + "]" }},
		{4096, func(n int) string { return head + "id = 'a'\ncommand = ['" + x(n) + "']" }},
		{512, func(n int) string { return named + "cwd = '" + x(n) + "'" }},
		{900_000, func(n int) string { return named + fmt.Sprintf("timeout = '%dms'", n) }},
		{16, func(n int) string {
			return named + "tags = [" + list(n, func(i int) string { return fmt.Sprintf("'%d',", i) }) + "]"
		}},
		{32, func(n int) string { return named + "tags = ['" + x(n) + "']" }},
		{262_144, func(n int) string { return named + "#" + x(n-len(named)-1) }},
		{128, func(n int) string {
			return "version = 1\n" + list(n, func(i int) string { return fmt.Sprintf("[[checks]]\nid = '%d'\ncommand = ['x']\n", i) })
		}},
	} {
		plain(t, limit.text(limit.most))
		if _, err := catalog.Parse([]byte(limit.text(limit.most + 1))); err == nil {
			t.Errorf("one more than %d is accepted: %.100q", limit.most, limit.text(limit.most+1))
		}
	}
}

func TestFaultsNameLineAndField(t *testing.T) {
	for _, c := range [][3]string{
		{"version = 1", "", ":1: version: missing"},
		{"version = 1", "version = 2\nnew = 1", ":2: version: 2 is newer"},
		{"version = 1", "version = 1\nid = 'a'", ":3: id: this is a key of a check"},
		{"[[checks]] #", "[[check]] #", `:4: unknown key "check"; the nearest valid key is "checks"`},
		{`id = "unit"`, "", ":4: id: missing"},
		{`id = "unit"`, `id = "Unit"`, `:5: id: "Unit" is not an id`},
		{`id = "unit"`, `id = "-u"`, `:5: id: "-u" is not an id`},
		{`id = "unit"`, `id = "frontend"`, `:5: id: "frontend" is reserved`},
		{`id = "unit"`, `id = “unit”`, `:5: id: invalid TOML`},
		{`id = "solver"`, `id = "unit"`, `:24: id: "unit" is already the id of the check on line 5`},
		{`"  Run the`, `"Run\nthe`, ":6: description: it has more than one line"},
		{`  "test",`, "  7,", ":9: command: found the number 7"},
		{`["go", "test"]`, `["go", "go"]`, `:11: tags: "go" is there twice`},
		{`["go", "test"]`, `["Go"]`, `:11: tags: "Go" is not a tag`},
		{`["go", "test"]`, "[]\ntags = ['a']", ":12: tags: invalid TOML: Key 'checks.tags' has already been defined"},
		{"0.25", "0.25\ntolerance = 1", ":31: tolerance: already set on line 30"},
		{sample, "version = 1\nchecks.a = 1\nchecks = 2", ":3: checks: already set on line 2"},
		{`command = ["./solve"]`, "", ":23: command: missing"},
		{`command = ["./solve"]`, `comand = ["x"]`, `:26: unknown key "comand"; the nearest valid key is "command"`},
		{`["./solve"]`, `"make test"`, `:26: command: found the string "make test"; write a list`},
		{`["./solve"]`, `["make test"]`, `:26: command: "make test" is not a program's name`},
		{`["./solve"]`, `[]`, ":26: command: it names no program"},
		{`["./solve"]`, `["/bin/bash", "x"]`, `:26: command: "/bin/bash" is a shell`},
		{`["./solve"]`, `["env", "-u", "A", "B=1", "sh", "x"]`, `:26: command: "sh" is a shell`},
		{`["./solve"]`, `['C:\Windows\CMD.exe']`, "is a shell"},
		{`["./solve"]`, `["a\u0000"]`, ":26: command: \"a\\x00\" holds a zero byte"},
		{`"bin/"`, `"/bin"`, `:27: cwd: "/bin" is not relative`},
		{`"bin/"`, `"a/../../b"`, `:27: cwd: "a/../../b" leaves the workspace`},
		{`timeout = "2m"`, "timeoutMs = 5", `:28: unknown key "timeoutMs"; the nearest valid key is "timeout"`},
		{`"2m"`, "120", ":28: timeout: found the number 120; write a duration"},
		{`"2m"`, `"0s"`, `:28: timeout: "0s" is out of range`},
		{`"2s"`, "{ wallTimeMs = 2000 }", `:29: budget: found a table; write budget = "2s"`},
		{`"2s"`, "{ wall_time_ms = 500, tolerance = { relative = 0.5 } }", `write budget = "500ms" and, on a line of its own, tolerance = { relative = 0.5 }`},
		{`"2s"`, "{ wall_time = '3s' }", `write budget = "3s"`},
		{`"2s"`, "{ seconds = 1.5 }", `write budget = "1.5s"`},
		{`"2s"`, "{ wall_time = 3 }", `:29: budget: found a table; write a duration with a unit`},
		{`"2m"`, `"300ms"`, ":29: budget: 2s with its headroom is longer than the timeout of 300ms"},
		{`"2m"`, `"2499ms"`, "longer than the timeout"},
		{`"2m"`, "30s # half", `:28: timeout: invalid TOML: a duration needs quotes; write timeout = "30s"`},
		{"tolerance.relative", "tolerance", ":30: tolerance: found the decimal number 0.25; write tolerance = { relative = 0.25 }"},
		{"absolute = 0", "atol = 0", `the nearest valid key is "absolute"`},
		{"relative = 1e-6", "rtol = 0", `the nearest valid key is "relative"`},
		{`cwd =`, "name =", `:27: unknown key "name"; the valid keys are id, description, command,`},
		{`cwd =`, "env =", `:27: unknown key "env"; the valid keys are`},
		{`["./solve"]`, `["A=/x", "true"]`, `:26: command: "A=/x" is not a program; to set a variable, write ["env", "A=/x", ...]`},
		{`  "test",`, `  "&&", "false",`, `:9: command: "&&" is for a shell`},
		{`["./solve"]`, `["./solve", "2>&1"]`, `:26: command: "2>&1" is for a shell`},
		{`budget = "2s"`, "", ":23: budget: missing"},
		{`budget = "2s"`, "budget = '2s'\nbaseline = 'b.json'", ":30: baseline: the check has a budget too"},
		{`budget = "2s"`, "baseline = '.git/config'", `:29: baseline: ".git/config" does not end in .json`},
		{"tolerance.relative", "tolerance.ulp = 1 #", ":30: tolerance: a time takes only relative"},
		{`kind = "perf-budget"`, "", `:29: budget: a check of kind "command" does not take it`},
		{`"perf-budget"`, `"perf"`, `:25: kind: "perf" is not a valid choice`},
		{`reference = "./tests/grid.json"`, "", ":14: reference: missing"},
		{"absolute = 0", "abs = 0", `:21: tolerance: unknown key "abs"; the nearest valid key is "absolute"`},
		{"absolute = 0", "absolute = nan", ":21: tolerance.absolute: NaN is no bound"},
		{"absolute = 0", "absolute = inf", ":21: tolerance.absolute: +Inf is no bound"},
		{"absolute = 0", "absolute = -1", ":21: tolerance.absolute: -1 is no bound"},
		{"absolute = 0", "ulp = 1.5", ":21: tolerance.ulp: 1.5 is no count"},
		{"relative = 1e-6\n  absolute = 0", "", ":19: tolerance: it names no bound"},
		{sample, "version = 1\n[checks]\nid = 'a'", ":2: checks: found a table; write each check under its own [[checks]]"},
		{sample, "version = 1\nchecks = [\n{id = 'a', command = ['x']},\n{id = 'b', command = 1},\n]", ":4: command: found the number 1"},
		{sample, "\xff\xfev\x00", ":1: the file is UTF-16"},
	} {
		for _, text := range spellings(strings.Replace(sample, c[0], c[1], 1)) {
			_, err := catalog.Parse([]byte(text))
			fixture.Fails(t, err, catalog.File, c[2])
		}
	}
}

func TestWhatOnlyLooksWrong(t *testing.T) {
	for _, c := range [][2]string{
		{`["./solve"]`, `["find", ".", "-exec", "grep", "a|b", "{}", ";"]`},
		{`["./solve"]`, `["env", "A=1", "./a=b"]`},
		{`"2m"`, `"2500ms"`},
		{"timeout = \"2m\"\nbudget = \"2s\"", `budget = "15m"`},
	} {
		if checks := plain(t, strings.Replace(sample, c[0], c[1], 1)); reflect.DeepEqual(checks, plain(t, sample)) {
			t.Errorf("%s has no effect", c[1])
		}
	}
}

func TestSelect(t *testing.T) {
	c, err := catalog.Parse([]byte(sample))
	fixture.Must(t, err)
	if got, err := c.Select([]string{"solver", "solver"}, []string{"go"}); err != nil || len(got) != 2 || got[0].ID != "unit" || got[1].ID != "solver" {
		t.Errorf("got %v, %v", got, err)
	}
	_, err = c.Select([]string{"unit", "gird"}, nil)
	fixture.Fails(t, err, `no check "gird"`, `nearest is "grid"`)
	_, err = c.Select([]string{"unit"}, []string{"tset"})
	fixture.Fails(t, err, `the tag "tset"`)
}

// FuzzParse checks that a file is refused with one of its lines, or means the same from another
// TOML writer, and that each of its checks can be renamed or removed without harm to the others.
func FuzzParse(f *testing.F) {
	for _, seed := range append(spellings(sample), "", "a= =", "version = 1\nchecks = [{id = 'a', command = ['x']}, {}]", "version=1\n[[checks]]\n\"id\"='''a'''\ncommand=[\"x\"]#") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if c, err := catalog.Parse([]byte(text)); err != nil {
			if fault, ok := errors.AsType[*catalog.Error](err); !ok || c != nil || fault.Line < 1 || fault.Line > 1+strings.Count(text, "\n") {
				t.Fatalf("got %v, %v", c, err)
			}
			return
		}
		var values map[string]any
		_, err := toml.Decode(text, &values)
		fixture.Must(t, err)
		rewritten, err := toml.Marshal(values)
		fixture.Must(t, err)
		checks := plain(t, text)
		if got := plain(t, string(rewritten)); !reflect.DeepEqual(got, checks) {
			t.Fatalf("%+v became %+v", checks, got)
		}
		if _, inline := values["checks"].([]any); inline {
			return
		}
		for i, c := range checks {
			removed, err := catalog.Remove(text, c.ID)
			fixture.Must(t, err)
			if got := plain(t, removed); !reflect.DeepEqual(got, append(append([]catalog.Check(nil), checks[:i]...), checks[i+1:]...)) {
				t.Fatalf("without %s: %+v", c.ID, got)
			}
			edited, err := catalog.Set(text, c.ID, catalog.Fields{"id": c.ID, "command": c.Command, "timeout": c.Timeout.String()})
			if fixture.Must(t, err); !reflect.DeepEqual(plain(t, edited), checks) {
				t.Fatalf("setting what is set gave:\n%s", edited)
			}
		}
	})
}
