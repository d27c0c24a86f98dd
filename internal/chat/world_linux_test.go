package chat_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cordon/internal/chat"
	"cordon/internal/chatcli"
	"cordon/internal/cli"
	"cordon/internal/extracli"
	"cordon/internal/provider/providertest"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, "cordon/cmd/cordon-init")) }

// world is a home, a repository that is the current directory, and a server for every provider.
type world struct {
	*testing.T
	dir, home string
	server    *providertest.Server
	commands  chat.CommandLine
}

const usual = "agent.model = 'ollama/scripted'\nmemory.capture = false\n"

func newWorld(t *testing.T, config string) *world {
	dir := testenv.TempDir(t)
	w := &world{T: t, dir: dir, home: dir + "/home", server: providertest.Start(t)}
	for name, value := range map[string]string{
		"HOME": dir + "/user", "CORDON_HOME": w.home, "CORDON_POLICY": "", "ANTHROPIC_API_KEY": "", "OPENAI_API_KEY": "",
		"OLLAMA_HOST": w.server.URL, "OPENAI_BASE_URL": w.server.URL + "/v1", "ANTHROPIC_BASE_URL": w.server.URL,
	} {
		t.Setenv(name, value)
	}
	fixture.Must(t, exec.Command("git", "init", "-q", dir+"/p").Run())
	t.Chdir(dir + "/p")
	w.configure(config)

	// Whatever is printed past the Screen ends up here.
	terminal, err := os.Create(dir + "/terminal")
	fixture.Must(t, err)
	t.Cleanup(func() {
		if _ = terminal.Close(); w.read("../terminal") != "" {
			t.Errorf("the chat wrote to the terminal: %q", w.read("../terminal"))
		}
	})
	w.commands = chatcli.CommandLine(&cli.App{Stdin: terminal, Stdout: terminal, Stderr: terminal, Extra: extracli.New(), Programs: testenv.Bin()})
	return w
}

func (w *world) configure(config string) { w.write(w.home+"/config.toml", "version = 1\n"+config) }

func (w *world) write(path, text string) {
	w.Helper()
	fixture.Must(w, os.MkdirAll(filepath.Dir(path), 0o700))
	fixture.Must(w, os.WriteFile(path, []byte(text), 0o600))
}

// read returns "" for a missing file.
func (w *world) read(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

// breakDir puts a file in the place of one of the home's directories, which stops root too.
func (w *world) breakDir(name string) (mend func()) {
	path := filepath.Join(w.home, name)
	fixture.Must(w, os.MkdirAll(path, 0o700))
	fixture.Must(w, os.Rename(path, path+".away"))
	w.write(path, "")
	return func() {
		fixture.Must(w, os.Remove(path))
		fixture.Must(w, os.Rename(path+".away", path))
	}
}

func says(text string) providertest.Reply { return providertest.Reply{Text: text} }

func calls(tool string, arguments ...any) providertest.Reply {
	fields := map[string]any{}
	for pair := range slices.Chunk(arguments, 2) {
		fields[pair[0].(string)] = pair[1]
	}
	return providertest.Reply{Calls: []providertest.Call{{Name: tool, Arguments: fields}}}
}

func writes(path, content string) providertest.Reply {
	return calls("write_file", "path", path, "content", content)
}

func runs(command string) providertest.Reply { return calls("shell", "command", command) }

// finishes meets the finish contract, and answers.
func finishes(replies ...providertest.Reply) []providertest.Reply {
	return append(replies, calls("limitation", "scope", "all of it", "reason", "other"), says("Done."))
}

// session is a chat and its user.
type session struct {
	*world
	*fake
	chat *chat.Chat
}

func (w *world) open(config chat.Config) *session {
	w.Helper()
	config.CommandLine = w.commands
	c, err := chat.Open(w.Context(), config)
	fixture.Must(w, err)
	s := &session{w, &fake{t: w.T}, c}
	fixture.Must(w, c.Start(w.Context(), s.fake))
	w.Cleanup(func() { _, _ = s.close() })
	return s
}

// close returns the closing lines.
func (s *session) close() (lines string, err error) {
	err = s.chat.Close(context.Background(), func(line string) { lines += line + "\n" }, func(string) {})
	return lines, err
}

// try submits text, with the user's answers to what follows.
func (s *session) try(text string, script ...any) (quit bool, err error) {
	s.Helper()
	s.script = script
	if quit, err = s.chat.Submit(s.Context(), text); len(s.script) > 0 {
		s.Fatalf("%s: %d questions were not asked (%v)\n%s", text, len(s.script), err, s.text())
	}
	return quit, err
}

func (s *session) do(text string, script ...any) {
	s.Helper()
	if quit, err := s.try(text, script...); quit || err != nil {
		s.Fatalf("%s: quit is %v, error is %v\n%s", text, quit, err, s.text())
	}
}

// task has the model reply so.
func (s *session) task(replies []providertest.Reply, script ...any) {
	s.Helper()
	s.server.Add(replies...)
	s.do("Go on", script...)
}

func (s *session) fails(text string, phrases ...string) {
	s.Helper()
	_ = s.failure(text, phrases...)
}

func (s *session) failure(text string, phrases ...string) error {
	s.Helper()
	quit, err := s.try(text)
	if fixture.Fails(s, err, phrases...); quit {
		s.Fatalf("%s: it quit", text)
	}
	return err
}

// shows returns the pattern's last group in the transcript.
func (s *session) shows(pattern string) string {
	s.Helper()
	return s.match(s.text(), pattern)
}

func (w *world) match(text, pattern string) string {
	w.Helper()
	found := regexp.MustCompile("(?m)" + pattern).FindStringSubmatch(text)
	if found == nil {
		w.Fatalf("no %q in:\n%s", pattern, text)
	}
	return found[len(found)-1]
}

func (s *session) hides(phrase string) {
	s.Helper()
	if strings.Contains(s.text(), phrase) {
		s.Fatalf("%q is in:\n%s", phrase, s.text())
	}
}

func (w *world) equal(got, want any) {
	w.Helper()
	if fmt.Sprintf("%+v", got) != fmt.Sprintf("%+v", want) {
		w.Fatalf("got %+v, want %+v", got, want)
	}
}

func (w *world) lastRequest() string {
	all := w.server.Requests()
	return all[len(all)-1].Body
}
