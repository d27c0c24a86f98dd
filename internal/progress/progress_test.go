package progress_test

import (
	"strings"
	"testing"

	"cordon/internal/progress"
)

func TestCountHasABarOnlyOnATerminal(t *testing.T) {
	for terminal, want := range map[bool]string{
		true:  "\rcordon: [#####---------------] 1/4 trials, \\x1b\x1b[K",
		false: "cordon: 1/4 trials, \\x1b\n",
	} {
		var out strings.Builder
		if progress.New(&out, terminal).Count("trials", 1, 4, ", \x1b"); out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	}
}

func TestNothingIsWrittenOverAQuestion(t *testing.T) {
	var out strings.Builder
	m := progress.New(&out, true)
	release := m.Hold()
	m.Update("working", 0, 0)
	m.Println("done")
	out.WriteString("Allow? y\n")
	if release(); out.String() != "Allow? y\ndone\n" {
		t.Errorf("the terminal got %q", out.String())
	}
}
