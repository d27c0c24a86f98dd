package termtext

import (
	"os/exec"
	"testing"
)

func TestLineSpellsOutWhatATerminalWouldObey(t *testing.T) {
	if got, want := Line("né \"x\"\x1b[2J\n\u202e\u009b\xff"), `né "x"\x1b[2J\n\u202e\u009b\xff`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWordSurvivesAShell(t *testing.T) {
	for _, word := range []string{"", "plain", "a b", "it's", "$(x);*", "~", "a\nb"} {
		if out, err := exec.Command("sh", "-c", "printf '[%s]' "+Word(word)).Output(); err != nil || string(out) != "["+word+"]" {
			t.Errorf("%q came out as %q, %v", word, out, err)
		}
	}
}

func TestJSONKeepsItsValue(t *testing.T) {
	if got := string(JSON([]byte("\"é\u009b2J\\\\\x7f\u202e.\""))); got != `"é\u009b2J\\\u007f\u202e."` {
		t.Errorf("got %q", got)
	}
}
