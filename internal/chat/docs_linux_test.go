package chat_test

import (
	"testing"

	"cordon/internal/chat"
	"cordon/internal/testenv"
	"cordon/policy"
	"cordon/runner"
)

// documented returns a world with a source, and a way to have the model propose a page about it.
func documented(t *testing.T) (w *world, page func(name string)) {
	testenv.NeedNamespaces(t)
	w = newWorld(t, usual+"agent.context_tokens = 100000\n")
	w.write("a.go", "const Retries = 5\n")
	return w, func(name string) {
		w.server.Add(says(`{"findings": [{"claim": "Five.", "status": "observed", "citations": [{"source": "a.go", "start_line": 1, "end_line": 1, "quote": "5"}]}],
			"creates": [{"path": "docs/` + name + `", "content": "Five.", "findings": [0]}]}`))
	}
}

func TestUndoAfterACaptureTakesBackThePages(t *testing.T) {
	w, page := documented(t)
	s := w.open(chat.Config{Flags: policy.Flags{Mode: "auto-edit"}})
	s.task(finishes(writes("work", "The task's.")))
	page("first.md")
	s.do("/docs capture a.go")
	s.equal(s.read("docs/first.md"), "Five.")
	s.do("/checkpoint undo")
	s.equal([]string{s.read("docs/first.md"), s.read("work")}, []string{"", "The task's."})
	s.do("/checkpoint undo")
	s.equal(s.read("work"), "")
}

func TestCaptureKeepsToTheChat(t *testing.T) {
	w, page := documented(t)
	w.open(chat.Config{}).task(replies{calls("read_file", "path", "a.go"), says("Another chat's.")})

	s := w.open(chat.Config{Stage: runner.StageNew, Flags: policy.Flags{Mode: "auto-edit"}})
	s.fails("/docs capture", "no saved conversation")
	page("first.md")
	s.do("/docs capture a.go")
	s.task(replies{calls("read_file", "path", "docs/first.md"), {Expect: "Five", Text: "It is there."}})
	page("second.md")
	s.do("/docs capture a.go")
	s.equal(s.read("docs/first.md")+s.read("docs/second.md"), "")
	s.do("/stage apply")
	s.equal(s.read("docs/first.md")+s.read("docs/second.md"), "Five.Five.")
}
