package main

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cordon/internal/provider/providertest"
	"cordon/internal/testenv"
)

// pane is a person in a tmux of their own, with a model that follows a script.
type pane struct {
	*user
	server *providertest.Server
}

const scriptedChat = "cordon chat --model ollama/scripted"

func newPane(t *testing.T, program string, replies ...providertest.Reply) *pane {
	if _, err := exec.LookPath("tmux"); err != nil {
		t.Skip("tmux is not installed")
	}
	p := &pane{newUser(t).prepared(), providertest.Start(t, replies...)}
	p.env = append(p.env, "OLLAMA_HOST="+p.server.URL, "SHELL=/bin/sh", "PS1=host> ")
	// Taking notes would use up the script.
	p.sh(`printf '[memory]\nenabled = false\n' >> "$CORDON_HOME/config.toml"`)
	p.tmux(append([]string{"new-session", "-d", "-x", "100", "-y", "30"}, strings.Fields(program)...)...)
	t.Cleanup(func() {
		if t.Failed() {
			screen, _ := p.try("capture-pane", "-p")
			t.Logf("the screen:\n%s", screen)
		}
		_, _ = p.try("kill-server") // it has gone already if its program has
	})
	return p
}

func (p *pane) try(args ...string) (string, error) {
	out, err := p.command("tmux", append([]string{"-u", "-S", p.dir + "/tmux", "-f", os.DevNull}, args...)...).CombinedOutput()
	return string(out), err
}

func (p *pane) tmux(args ...string) string {
	p.Helper()
	out, err := p.try(args...)
	if err != nil {
		p.Fatalf("tmux %q: %v\n%s", args, err, out)
	}
	return out
}

// keys takes tmux's names of keys, and types any other word.
func (p *pane) keys(keys ...string) { p.tmux(append([]string{"send-keys"}, keys...)...) }

func (p *pane) paste(text string) { p.tmux("set-buffer", text, ";", "paste-buffer", "-p") }

// shows waits for a screen that has all the texts, and returns it.
func (p *pane) shows(texts ...string) (screen string) {
	p.Helper()
	testenv.Eventually(p, "the screen shows "+strings.Join(texts, ", "), func() bool {
		screen = p.tmux("capture-pane", "-p")
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(screen, text) })
	})
	return screen
}

const idleChat = "shift+tab mode"

func TestChatInTmux(t *testing.T) {
	const escapes = "\x1b]2;forged\a\x1b[2J"
	call := func(name string, arguments map[string]any) providertest.Reply {
		return providertest.Reply{Calls: []providertest.Call{{Name: name, Arguments: arguments}}}
	}
	p := newPane(t, "sh -i",
		call("write_file", map[string]any{"path": "refused", "content": "no\n"}),
		call("write_file", map[string]any{"path": "agreed", "content": "the new line\n"}),
		call("shell", map[string]any{"command": `printf 'tool \033]2;forged\007\n'`}),
		providertest.Reply{Text: "**Still** writing " + escapes, Hang: true},
	)
	p.server.Models = []providertest.Model{{Name: "scripted"}, {Name: "other"}}
	p.shows("host>")
	p.keys("before=$(stty -g); "+scriptedChat, "Enter")
	p.shows("suggest mode · native · ", "network unrestricted", idleChat)

	p.paste("first line\n/quit\n")
	p.shows("› first line\n  /quit\n", "enter send")
	p.keys("Enter")
	p.shows("─ Approval ", "Why: suggest mode asks", "│ +no\n", "[Approve once]")
	p.paste("y\n")
	p.shows("A paste cannot answer")
	p.keys("Escape")
	p.shows("⊘ denied: write_file refused", "│ +the new line\n")
	p.keys("y")
	p.shows(`│ printf 'tool \033]2;forged\007\n'`)
	p.keys("Enter")

	// The reply never ends, so what shows has been streamed.
	p.shows(`│ tool \x1b]2;forged\a`, `● Still writing \x1b]2;forged\a\x1b[2J`, "esc interrupt")
	if title := p.tmux("display-message", "-p", "#{pane_title}"); strings.Contains(title, "forged") {
		t.Errorf("the title is %s", title)
	}
	p.expect("ls; cat agreed", "agreed\nthe new line\n")
	if body := p.server.Requests()[0].Body; !strings.Contains(body, `first line\n/quit`) {
		t.Errorf("the model did not get the paste as one task: %s", body)
	}
	p.keys("C-c")
	p.shows("/continue", idleChat)

	p.keys("/models", "Enter")
	p.shows("─ Models ", "› ollama/scripted (current)")
	p.keys("othe")
	p.shows("› ollama/other", " 1/1 ")
	p.keys("Enter")
	digest := regexp.MustCompile(`sha256:(\w{8})`).FindStringSubmatch(p.shows("─ ollama/other", "sha256:", idleChat))[1]

	p.keys("a draft")
	p.tmux("resize-window", "-x", "26", "-y", "10")
	p.shows("› a draft\n", "suggest", "native", digest, "unrestricted", "enter send\n")
	p.tmux("resize-window", "-x", "100", "-y", "30")
	p.keys("C-z")
	p.shows("Stopped", "host>")
	p.keys("fg", "Enter")
	p.shows("› a draft\n", "ctrl+c clear")

	p.keys("C-u", "C-d")
	p.shows("cordon chat --resume", "\nhost>\n")
	p.keys(`echo "status $?"; [ "$before" = "$(stty -g)" ] && echo re''stored`, "Enter")
	p.shows("status 0", "restored")
}

func TestChatSavesWhenItsTerminalCloses(t *testing.T) {
	p := newPane(t, scriptedChat, providertest.Reply{Text: "half an answer", Hang: true})
	p.shows(idleChat)
	p.keys("C-z")
	p.shows("no shell to go back to")
	p.keys("the task", "Enter")
	p.shows("● half an answer")
	pid := strings.TrimSpace(p.tmux("display-message", "-p", "#{pane_pid}"))
	p.tmux("kill-server")
	testenv.Eventually(t, "the chat has ended", func() bool {
		line, _ := os.ReadFile("/proc/" + pid + "/cmdline")
		return len(line) == 0
	})
	p.expect("cordon sessions | grep -c 'cancelled.*the task'", "1\n")
}
