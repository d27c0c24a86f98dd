package hlm

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var scripts = map[string]Edit{
	`memorize "The capital is" " Paris"`:                       {Memorize, "The capital is", " Paris"},
	"\ufeff# why\r\n\r\n  Correct\t\"a\"\u00a0\" b\" # so\r\n": {Correct, "a", " b"},
	"# old line ends\rforget \"a\";\r":                         {Forget, "a", ""},
	`memorize "a # \"b\"; c\n\u00e9" "\\"`:                     {Memorize, "a # \"b\"; c\né", `\`},
}

var badScripts = map[string]string{
	"":                                    "has no command",
	"# only this":                         "has no command",
	"forget \"a\"\n\nforget \"b\"":        "line 3 of the script: a script takes exactly one command",
	`forget "a"; forget "b"`:              "exactly one command",
	`memorize "a" " b" memorize "c" " d"`: "exactly one command",
	`forget "a" " b"`:                     "follows the command",
	`memorize "a"`:                        "the target, in double quotes, is missing",
	`memorize a b`:                        "the prompt, in double quotes, is missing",
	`memorize “a” “ b”`:                   "plain double quotes",
	`memorize 'a' ' b'`:                   "plain double quotes",
	"memorize \"a\nb\" \" c\"":            "close it on the same line",
	`memorize "C:\dir" " b"`:              "not a JSON string",
	`memorize "\ud800" " b"`:              "not a JSON string",
	"forget \"\xff\"":                     "not a JSON string",
	`memorize "" " b"`:                    "the prompt is empty",
	`memorize "a" ""`:                     "the target is empty",
	`memorise "a" " b"`:                   `"memorise" is no command`,
	"\x1b[2J":                             `"\x1b[2J" is no command`,
	"inject 0 42 0.01":                    "cordon energy",
}

func TestParseScript(t *testing.T) {
	for script, want := range scripts {
		if got, err := ParseScript(script); got != want || err != nil {
			t.Errorf("%q: got %+v, %v", script, got, err)
		}
	}
	for script, want := range badScripts {
		if _, err := ParseScript(script); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", script, err, want)
		}
	}
	if _, err := ParseScript(`forget "` + strings.Repeat("a", MaxPrompt+1) + `"`); err == nil || !strings.Contains(err.Error(), "16 KiB") {
		t.Errorf("a long prompt: %v", err)
	}
}

// What a proposal shows as its script is the edit, and no accepted script has room for a second command.
func FuzzParseScript(f *testing.F) {
	for script := range scripts {
		f.Add(script)
	}
	for script := range badScripts {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		edit, err := ParseScript(script)
		if err != nil {
			if edit != (Edit{}) {
				t.Errorf("%+v came with %v", edit, err)
			}
			return
		}
		if again, err := ParseScript(edit.String()); again != edit {
			t.Errorf("%+v came back as %+v, %v", edit, again, err)
		}
		if _, err := ParseScript(script + "\n" + edit.String()); err == nil {
			t.Error("a second command was accepted")
		}
	})
}

var (
	controlFiles = []string{`["a", "b\n"]`, "{\"about\": 1,\r\n\"controls\": [\"a\", \"b\\n\"]}\r\n"}
	badControls  = map[string]string{
		"":                                 "not JSON",
		"[\n\"a\"\n\"b\"]":                 "line 3",
		`["a", "b"] ["c"]`:                 "not JSON",
		`{"controls": [], "controls": []}`: "duplicate",
		`{"control": ["a", "b"]}`:          "not a list",
		`"a"`:                              "not a list",
		`["a", null]`:                      "control 2 is not a string",
		strings.Repeat("[", 20000):         "depth",
	}
)

func TestParseControls(t *testing.T) {
	for _, file := range controlFiles {
		if got, err := ParseControls([]byte(file)); !slices.Equal(got, []string{"a", "b\n"}) {
			t.Errorf("%q: got %q, %v", file, got, err)
		}
	}
	for file, want := range badControls {
		if _, err := ParseControls([]byte(file)); err == nil || !strings.Contains(err.Error(), want) || len(err.Error()) > 300 {
			t.Errorf("%.40q: got %.300v, want %q", file, err, want)
		}
	}
}

// Whatever is accepted means the same to another parser.
func FuzzParseControls(f *testing.F) {
	for _, file := range controlFiles {
		f.Add([]byte(file))
	}
	for file := range badControls {
		f.Add([]byte(file[:min(len(file), 100)]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		controls, err := ParseControls(data)
		if err != nil {
			if controls != nil {
				t.Errorf("%q came with %v", controls, err)
			}
			return
		}
		var object map[string]json.RawMessage
		if json.Unmarshal(data, &object) == nil {
			data = object["controls"]
		}
		var want []string
		if err := json.Unmarshal(data, &want); err != nil || !reflect.DeepEqual(controls, want) {
			t.Errorf("got %q, want %q, %v", controls, want, err)
		}
	})
}
