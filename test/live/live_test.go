//go:build live

// Package live tests the providers' clients against real servers. Run it with `make test-live`.
package live

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"cordon/internal/provider"
	"cordon/internal/provider/models"
	"cordon/internal/testenv/fixture"
	"cordon/runner"
)

const window = 2048

func TestLive(t *testing.T) {
	dir, work := os.Getenv("CORDON_LIVE_DIR"), t.TempDir()
	if dir == "" {
		t.Fatal("CORDON_LIVE_DIR is not set; run `make test-live`")
	}
	for _, name := range []string{"OPENAI_API_KEY", "CORDON_POLICY"} {
		t.Setenv(name, "")
	}
	ollama, first := filepath.Join(dir, "ollama/bin/ollama"), freePort(t)
	env := []string{"HOME=" + work, "OLLAMA_HOST=127.0.0.1:" + first, "OLLAMA_NO_CLOUD=1"}
	serve(t, env, first, "/api/version", ollama, "serve")

	rest, err := os.ReadFile("testdata/Modelfile")
	fixture.Must(t, err)
	fixture.Must(t, os.WriteFile(work+"/Modelfile", fmt.Appendf(nil, "FROM %s/model\nPARAMETER num_ctx %d\n%s", dir, window, rest), 0o600))
	output(t, env, ollama, "create", "small", "--file", work+"/Modelfile")
	t.Log(output(t, env, ollama, "--version"))

	t.Run("Ollama", func(t *testing.T) {
		t.Setenv("OLLAMA_HOST", "127.0.0.1:"+first)
		p := providers(t)
		_, err := p.Open(t.Context(), "ollama/absent")
		fixture.Fails(t, err, "not found", "ollama pull")
		exercise(t, p, "ollama", "small:latest")
	})
	t.Run("llama.cpp", func(t *testing.T) {
		const key = "live-test-key"
		weights := regexp.MustCompile(`(?m)^FROM (.*)$`).FindStringSubmatch(output(t, env, ollama, "show", "small", "--modelfile"))[1]
		port := freePort(t)
		serve(t, env, port, "/health", filepath.Join(dir, "llama.cpp/bin/llama-server"), "--model", weights, "--alias", "small", "--offline",
			"--host", "127.0.0.1", "--port", port, "--api-key", key, "--ctx-size", fmt.Sprint(window), "--parallel", "1",
			"--temp", "0", "--threads", "1", "--jinja", "--chat-template-file", "testdata/template.jinja")
		t.Setenv("OPENAI_BASE_URL", "http://127.0.0.1:"+port+"/v1")

		m, err := providers(t).Open(t.Context(), "openai/small")
		fixture.Must(t, err)
		_, err = m.Complete(t.Context(), ask("Hello"), nil)
		fixture.Fails(t, err, "401", "cordon auth login openai")

		t.Setenv("OPENAI_API_KEY", key)
		exercise(t, providers(t), "openai", "small")
	})
}

func ask(text string) provider.Request {
	return provider.Request{System: "You are a helpful assistant.", Messages: []provider.Message{{Role: provider.User, Text: text}}, MaxOutputTokens: 48}
}

func exercise(t *testing.T, p *models.Providers, from, name string) {
	listed, err := p.List(t.Context(), from)
	fixture.Must(t, err)
	if len(listed) != 1 || listed[0].Name != from+"/"+name {
		t.Fatalf("the models are %+v", listed)
	}
	m, err := p.Open(t.Context(), listed[0].Name)
	fixture.Must(t, err)
	if m.ContextTokens != window {
		t.Errorf("the window is %d; want %d", m.ContextTokens, window)
	}

	t.Run("a streamed turn", func(t *testing.T) {
		var deltas []string
		reply, err := m.Complete(t.Context(), ask("What is the capital of France?"), func(d provider.Delta) { deltas = append(deltas, d.Text) })
		fixture.Must(t, err)
		t.Logf("%d deltas: %+v", len(deltas), reply)
		if len(deltas) < 2 || strings.Join(deltas, "") != reply.Message.Text || !strings.Contains(reply.Message.Text, "Paris") ||
			reply.Usage.Estimated || reply.Usage.OutputTokens == 0 {
			t.Fail()
		}
	})
	t.Run("the limit on output", func(t *testing.T) {
		req := ask("Tell a long story.")
		req.MaxOutputTokens = 3
		if reply, err := m.Complete(t.Context(), req, nil); err != nil || reply.Stop != provider.StopLength || reply.Usage.OutputTokens != 3 {
			t.Fatalf("%+v, %v", reply, err)
		}
	})
	t.Run("an overflow is not truncated", func(t *testing.T) {
		req := ask(strings.Repeat("word ", 2*window))
		req.Messages = append(req.Messages, provider.Message{Role: provider.Assistant, Text: "Yes."}, provider.Message{Role: provider.User, Text: "Hello"})
		if _, err := m.Complete(t.Context(), req, nil); !errors.Is(err, provider.ErrContextOverflow) {
			t.Fatalf("the error is %v", err)
		}
	})
	t.Run("a tool call", func(t *testing.T) { callTool(t, m) })
}

// callTool shows earlier calls, since a model this small can only imitate one.
func callTool(t *testing.T, m provider.Model) {
	req := provider.Request{System: "Use the tool to answer.", MaxOutputTokens: 64, Tools: []provider.ToolSpec{{
		Name: "weather", Description: "Gives the weather in a city",
		Schema: json.RawMessage(`{"type":"object","properties":{"city":{"type":"string"}},"required":["city"]}`),
	}}}
	question := func(city string) provider.Message {
		return provider.Message{Role: provider.User, Text: "What is the weather in " + city + "?"}
	}
	result := func(id, text string) provider.Message {
		return provider.Message{Role: provider.Tool, ToolResults: []provider.ToolResult{{CallID: id, Text: text}}}
	}
	for _, example := range [][2]string{{"Rome", "sunny"}, {"Oslo", "cold"}, {"Lima", "cloudy"}, {"Cairo", "hot"}} {
		city, weather := example[0], example[1]
		call := provider.ToolCall{ID: "call_" + city, Name: "weather", Arguments: `{"city":"` + city + `"}`}
		req.Messages = append(req.Messages, question(city), provider.Message{Role: provider.Assistant, ToolCalls: []provider.ToolCall{call}},
			result(call.ID, weather), provider.Message{Role: provider.Assistant, Text: "It is " + weather + "."})
	}
	req.Messages = append(req.Messages, question("Paris"))
	reply, err := m.Complete(t.Context(), req, nil)
	fixture.Must(t, err)
	t.Logf("%+v", reply)
	var arguments struct{ City string }
	if calls := reply.Message.ToolCalls; len(calls) != 1 || calls[0].Name != "weather" || json.Unmarshal([]byte(calls[0].Arguments), &arguments) != nil || arguments.City != "Paris" {
		t.FailNow()
	}
	req.Messages = append(req.Messages, reply.Message, result(reply.Message.ToolCalls[0].ID, "foggy"))
	reply, err = m.Complete(t.Context(), req, nil)
	fixture.Must(t, err)
	if t.Logf("%+v", reply); !strings.Contains(reply.Message.Text, "foggy") {
		t.Fail()
	}
}

// providers are those of a new user whose policy is local-only.
func providers(t *testing.T) *models.Providers {
	home := t.TempDir()
	fixture.Must(t, os.WriteFile(home+"/config.toml", []byte("network.mode = 'local-only'"), 0o600))
	r := runner.New(runner.Config{Home: home, Dir: t.TempDir()})
	s, err := r.Setting()
	fixture.Must(t, err)
	p, err := models.New(models.For(r, s, nil))
	fixture.Must(t, err)
	t.Cleanup(p.Close)
	return p
}

func freePort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	fixture.Must(t, err)
	defer l.Close()
	return fmt.Sprint(l.Addr().(*net.TCPAddr).Port)
}

func output(t *testing.T, env []string, program string, args ...string) string {
	cmd := exec.Command(program, args...)
	cmd.Env = env
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

// serve starts a server that ends with the test, and waits until path answers.
func serve(t *testing.T, env []string, port, path, program string, args ...string) {
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	fixture.Must(t, err)
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = env, log, log, &syscall.SysProcAttr{Setpgid: true}
	fixture.Must(t, cmd.Start())
	t.Cleanup(func() {
		_, _, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait(), log.Close()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			lines := slices.Collect(strings.Lines(string(text)))
			t.Logf("the end of the server's log:\n%s", strings.Join(lines[max(0, len(lines)-30):], ""))
		}
	})
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if response, err := http.Get("http://127.0.0.1:" + port + path); err == nil {
			if _ = response.Body.Close(); response.StatusCode == http.StatusOK {
				return
			}
		}
	}
	t.Fatalf("%s did not start", program)
}
