package mcpserver_test

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"cordon/internal/mcpserver"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
)

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, "cordon/cmd/...")) }

// project returns a way to start programs in a new repository, as a user of its own.
func project(t *testing.T) func(program string, args ...string) *exec.Cmd {
	testenv.NeedNamespaces(t)
	dir := testenv.TempDir(t)
	fixture.Must(t, errors.Join(os.Mkdir(dir+"/p", 0o755), os.Mkdir(dir+"/user", 0o755),
		os.WriteFile(dir+"/user/.gitconfig", []byte("[user]\nname = Test User\nemail = user@example.test\n"), 0o644)))
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = dir+"/p", []string{"PATH=/usr/bin:/bin", "HOME=" + dir + "/user", "CORDON_HOME=" + dir + "/home"}
		return cmd
	}
	fixture.Must(t, command("git", "init", "-q").Run())
	return command
}

func cordon() string { return filepath.Join(testenv.Bin(), "cordon") }

func TestPythonSDK(t *testing.T) {
	python := cmp.Or(os.Getenv("CORDON_TEST_PYTHON"), "python3")
	if exec.Command(python, "-c", "from mcp import Client").Run() != nil {
		t.Skip("the MCP SDK for Python is missing; install mcp 2, and name its interpreter in CORDON_TEST_PYTHON")
	}
	script, err := filepath.Abs("testdata/test_client.py")
	fixture.Must(t, err)
	for _, protocol := range []string{"legacy", "2026-07-28"} {
		t.Run(protocol, func(t *testing.T) {
			out, err := project(t)(python, script, cordon(), protocol).CombinedOutput()
			if err != nil || !strings.Contains(string(out), "passed test_sizes") {
				t.Fatalf("%v\n%s", err, out)
			}
		})
	}
}

// wire is a client that writes the protocol by hand.
type wire struct {
	*testing.T
	server *exec.Cmd
	in     io.WriteCloser
	out    *bufio.Reader
}

const initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2024-11-05","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`

func start(t *testing.T, server *exec.Cmd) *wire {
	in, err := server.StdinPipe()
	fixture.Must(t, err)
	out, err := server.StdoutPipe()
	fixture.Must(t, errors.Join(err, server.Start()))
	t.Cleanup(func() { _ = in.Close(); _ = server.Wait() })
	return &wire{t, server, in, bufio.NewReader(out)}
}

func connect(t *testing.T, server *exec.Cmd) *wire {
	w := start(t, server)
	w.expect(initialize, `"cordon"`)
	w.send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return w
}

func (w *wire) send(line string) {
	_, err := io.WriteString(w.in, line+"\n")
	fixture.Must(w, err)
}

func (w *wire) expect(line string, phrases ...string) {
	w.Helper()
	w.send(line)
	reply, err := w.out.ReadString('\n')
	for _, phrase := range phrases {
		if !strings.Contains(reply, phrase) || !json.Valid([]byte(reply)) {
			w.Fatalf("%.80s was answered with %s (%v), which lacks %s", line, reply, err, phrase)
		}
	}
}

func shell(id int, command string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"shell","arguments":{"command":%q}}}`, id, command)
}

func TestBadLinesEndNothing(t *testing.T) {
	w := connect(t, project(t)(cordon(), "mcp"))
	huge := strings.Repeat("x", mcpserver.MaxMessage)
	w.expect("not JSON", `"id":null`, "-32700")
	w.expect(`{"jsonrpc":"2.0","id":4,"method":`, `"id":4`, "-32700")
	w.expect(`[{"jsonrpc":"2.0","id":5,"method":"ping"}]`, "-32600")
	w.expect(`{"id":6}`, `"id":6`, "-32600")
	w.expect(shell(7, huge), `"id":7`, "limit of 32 MiB")
	w.expect(`{"method":"ping","params":{"id":1,"a":"`+huge+`","id":2},"jsonrpc":"2.0","id":"last"}`, `"id":"last"`, "limit of 32 MiB")
	w.expect(`{"jsonrpc":"2.0","id":8,"method":"ping","params":{"a":`+strings.Repeat("[", 1<<20)+strings.Repeat("]", 1<<20)+`}}`, `"id":8`, "error")
	w.expect("\r\n"+shell(9, "echo still here")+"\r", `"id":9`, "still here")
}

func TestTheClientLearnsWhyThereIsNoSession(t *testing.T) {
	w := start(t, project(t)(cordon(), "mcp", "--workspace", "/"))
	w.expect(initialize, `"id":0`, `"error"`, "Cordon cannot start", "workspace")
	if err := errors.Join(w.in.Close(), w.server.Wait()); w.server.ProcessState.ExitCode() != 1 {
		t.Errorf("it ended with %v", err)
	}
}

func TestAQuestionEndsWithItsRequest(t *testing.T) {
	command := project(t)
	w := start(t, command(cordon(), "mcp", "--mode", "suggest"))
	w.expect(strings.NewReplacer("2024-11-05", "2025-06-18", "{}", `{"elicitation":{}}`).Replace(initialize), `"cordon"`)
	w.send(`{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	w.expect(shell(1, "touch new"), "elicitation/create")
	w.send(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`)
	testenv.Eventually(t, "the denial is recorded", func() bool {
		out, _ := command(cordon(), "operations").Output()
		return strings.Contains(string(out), "denied")
	})
}

func TestEveryRefusalIsRecorded(t *testing.T) {
	command := project(t)
	w := connect(t, command(cordon(), "mcp"))
	w.expect(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"nonesuch"}}`, `"error"`, "nonesuch")
	for id := 2; id < 66; id++ {
		w.send(shell(id, "sleep 600"))
	}
	w.expect(shell(66, "sleep 600"), "limit of 64 calls", `"cordon/outcome":"denied"`)
	if out, err := command(cordon(), "operations", "--limit", "100").Output(); !strings.Contains(string(out), "unknown_tool") {
		t.Errorf("the journal has %s (%v)", out, err)
	}
}

func TestNohupKeepsItsMeaning(t *testing.T) {
	w := connect(t, project(t)("nohup", cordon(), "mcp"))
	fixture.Must(t, w.server.Process.Signal(syscall.SIGHUP))
	w.expect(shell(1, "echo still here"), "still here")
}

func TestTheEndCancelsCalls(t *testing.T) {
	for name, end := range map[string]func(*wire) error{
		"input closes": func(w *wire) error { return w.in.Close() },
		"the client has stopped reading": func(w *wire) error {
			w.send(`{"jsonrpc":"2.0","id":"` + strings.Repeat("x", 1<<20) + `","method":"ping"}`)
			_, err := w.out.Peek(1)
			return errors.Join(err, w.server.Process.Signal(syscall.SIGTERM))
		},
		"SIGTERM": func(w *wire) error { return w.server.Process.Signal(syscall.SIGTERM) },
	} {
		t.Run(name, func(t *testing.T) {
			command := project(t)
			w, marker := connect(t, command(cordon(), "mcp")), fmt.Sprintf("600.%d", os.Getpid())
			w.expect(shell(1, "sleep "+marker+" &"), "succeeded")
			w.send(shell(2, "touch began; sleep "+marker))
			testenv.Eventually(t, "the command begins", func() bool { _, err := os.Stat(w.server.Dir + "/began"); return err == nil })
			fixture.Must(t, errors.Join(end(w), w.server.Wait()))
			out, err := command(cordon(), "operations", "--limit", "1").Output()
			if left := testenv.Processes(marker); err != nil || !strings.Contains(string(out), "cancelled") || len(left) > 0 {
				t.Errorf("processes %v are left, and the journal has %s (%v)", left, out, err)
			}
		})
	}
}
