package main

import (
	"fmt"
	"strings"
	"testing"

	"cordon/internal/provider/providertest"
)

func TestDocsCaptureAsksAtTheTerminal(t *testing.T) {
	proposal := providertest.Reply{Text: `{"creates": [{"path": "docs/a.md", "content": "Five\u001b[2J\n", "findings": [0]}],
"findings": [{"claim": "Five.", "status": "observed", "citations": [{"source": "a.go", "start_line": 1, "end_line": 1, "quote": "five"}]}]}`}
	server, term := providertest.Start(t, proposal, proposal), newTerminal(t)
	term.sh("echo five > a.go")
	command := fmt.Sprintf("OLLAMA_HOST=%s cordon docs capture --model ollama/scripted a.go\n", server.URL)
	term.press(command, `+Five\x1b[2J`, "write docs/a.md? [y/N] ")
	term.press("\n", "the user said no", "host> ")
	term.expect("ls", "a.go\n")
	term.press(command, "[y/N] ")
	term.press("y\n", "created docs/a.md", "cordon checkpoint undo", "host> ")
	term.expect("ls docs", "a.md\n")
	if screen, _ := term.screen.Text(); strings.Contains(screen, "\x1b[2J") {
		t.Error("the model's escape reached the terminal")
	}
}
