package providertest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// Command is the testscript command `provider FILE [KEY]`. FILE holds a Reply in JSON for each request, one after another:
//
//	{"calls": [{"name": "shell", "arguments": {"command": "go test"}}]}
//	{"status": 529, "error": "Overloaded", "retry_after": "0"}
//	{"expect": "FAIL", "text": "It fails."}
//
// It starts a new Server, and points $PROVIDER, $OPENAI_BASE_URL and $OLLAMA_HOST at it, so that
// openai/scripted and ollama/scripted work. $WORK/requests.jsonl starts afresh, and gets each request's body.
// Requests for embeddings need no reply in FILE, and go to $WORK/embeddings.jsonl.
func Command(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 1 || len(args) > 2 {
		ts.Fatalf("usage: provider FILE [KEY]")
	}
	s := Scripted(ts, args[0])
	if len(args) == 2 {
		s.Key = args[1]
	}
	ts.Defer(s.listen())
	ts.Setenv("PROVIDER", s.URL)
	ts.Setenv("OPENAI_BASE_URL", s.URL+"/v1")
	ts.Setenv("OLLAMA_HOST", s.URL)
}

// Scripted returns the Server of Command, not yet listening.
func Scripted(ts *testscript.TestScript, file string) *Server {
	s := New()
	script := json.NewDecoder(strings.NewReader(ts.ReadFile(file)))
	script.DisallowUnknownFields()
	for script.More() {
		var reply Reply
		ts.Check(script.Decode(&reply))
		s.Add(reply)
	}
	create := func(name string) *os.File {
		log, err := os.Create(filepath.Join(ts.Getenv("WORK"), name))
		ts.Check(err)
		ts.Defer(func() { _ = log.Close() })
		return log
	}
	s.Log, s.EmbedLog = create("requests.jsonl"), create("embeddings.jsonl")
	return s
}
