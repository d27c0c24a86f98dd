package main

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"

	"cordon/internal/capture"
	"cordon/internal/testenv"
)

// terminal is a person at an interactive shell.
type terminal struct {
	*user
	keyboard *os.File
	screen   *capture.Buffer
	seen     int
}

func newTerminal(t *testing.T) *terminal {
	term := &terminal{user: newUser(t).prepared(), screen: capture.New(1<<20, 0)}
	term.sh("cordon run true")
	shell := term.command("sh", "-i")
	shell.Env = append(shell.Env, "PS1=host> ", "TERM=dumb")
	var err error
	term.keyboard, err = pty.StartWithSize(shell, &pty.Winsize{Rows: 31, Cols: 97})
	must(t, err)
	go func() { _, _ = io.Copy(term.screen, term.keyboard) }()
	t.Cleanup(func() {
		if text, _ := term.screen.Text(); t.Failed() {
			t.Logf("the screen:\n%s", text)
		}
		_, _, _ = shell.Process.Kill(), shell.Wait(), term.keyboard.Close()
	})
	term.await("host> ")
	return term
}

// press types keys, and waits for each text in turn.
func (term *terminal) press(keys string, texts ...string) {
	term.Helper()
	_, err := term.keyboard.WriteString(keys)
	must(term, err)
	for _, text := range texts {
		term.await(text)
	}
}

func (term *terminal) await(want string) {
	term.Helper()
	testenv.Eventually(term, "the screen shows "+want, func() bool {
		text, _ := term.screen.Text()
		i := strings.Index(text[term.seen:], want)
		if i >= 0 {
			term.seen += i + len(want)
		}
		return i >= 0
	})
}

func TestTerminalIsTheStepsOwn(t *testing.T) {
	term := newTerminal(t)
	term.press("before=$(stty -g); cordon shell\n", "$ ")
	term.press("ls /dev/pts | xargs; stty size\n", "0 ptmx", "31 97", "$ ")
	must(t, pty.Setsize(term.keyboard, &pty.Winsize{Rows: 40, Cols: 120}))
	term.press("until stty size | grep '40 120'; do sleep 0.05; done; echo re''sized\n", "resized", "$ ")
	term.press("sh -c 'echo asl\"\"eep; exec sleep 600'\n", "asleep")
	term.press("\x03", "$ ")
	term.press("exit 5\n", "host> ")
	term.press(`echo "status $?"; [ "$before" = "$(stty -g)" ] && echo re''stored`+"\n", "status 5", "restored")

	// Only the streams that are terminals outside are terminals inside.
	term.press(`cordon run sh -c 'for n in 0 1 2; do [ -t $n ] && echo "tty$n"; done; read a; echo "<$a>"; cat' | tr '\n' .; echo` + "\n")
	testenv.Eventually(t, "the step runs", func() bool { return term.outcomes()[0] == "running" })
	term.press("typed\nrest\n\x04", "tty0.tty2.<typed>.rest.", "host> ")
}

func TestJobControl(t *testing.T) {
	term := newTerminal(t)
	term.press(`cordon run sh -c 'echo wai""ting; read a; echo "<$a>"'`+"\n", "waiting")
	term.press("\x1a", "Stopped", "host> ")
	term.press("fg\n", "read a")
	term.press("resumed\r", "<resumed>", "host> ")

	// A background step leaves the keyboard to the shell.
	term.press("cordon run sh -c 'until [ -e finish ]; do sleep 0.02; done' &\n", "host> ")
	term.press(`touch finish; wait $!; echo "status $?"`+"\n", "status 0")

	for script, status := range map[string]string{"": "130", `trap "" INT;`: "137"} {
		term.press(`cordon run sh -c '`+script+`echo wai""ting; exec sleep 600'`+"\n", "waiting")
		term.press("\x03", "host> ")
		term.press(`echo "status $?"`+"\n", "status "+status)
		if got := term.outcomes()[0]; got != "cancelled" {
			t.Errorf("Ctrl-C was recorded as %s", got)
		}
	}
}

func TestInterruptStopsTheCallingScript(t *testing.T) {
	term := newTerminal(t)
	for _, redirect := range []string{"", "</dev/null"} {
		term.press(`bash -c 'cordon run sh -c "echo wai\"\"ting; exec sleep 600" `+redirect+`; touch continued'`+"\n", "waiting")
		if term.press("\x03", "host> "); term.exists("continued") {
			t.Fatalf("with %q, the script went on", redirect)
		}
	}
}

func TestPipedCommandGetsKeysOnlyOnDemand(t *testing.T) {
	term := newTerminal(t)
	term.press(`echo | cordon run sh -c 'read a </dev/tty' || echo "fai""led"`+"\n", "failed")
	term.press(`echo | cordon run sh -c 'stty -icanon <&2; echo pa""ger; head -c 1 <&2 | tr q Q'`+"\n", "pager")
	term.press("q", "Q", "host> ")
}

func TestAskAtTheTerminal(t *testing.T) {
	term := newTerminal(t)
	term.sh(`printf '[[commands]]\nmatch = ["touch"]\ndecision = "ask"\n' > "$CORDON_HOME/config.toml"`)
	for answer, runs := range map[string]bool{"y": true, "no": false} {
		term.press("cordon run touch "+answer+"\n", "[y/N] ")
		if term.press(answer+"\n", "host> "); term.exists(answer) != runs {
			t.Errorf("after %q, ran = %v", answer, !runs)
		}
	}
}
