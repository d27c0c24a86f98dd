package chat_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"cordon/internal/agent"
	"cordon/internal/chat"
	"cordon/internal/chat/screen"
	"cordon/internal/provider/providertest"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
)

type replies = []providertest.Reply

func (s *session) keepsDraft(text string, phrases ...string) {
	s.Helper()
	if err := s.failure(text, phrases...); !errors.Is(err, screen.ErrKeepDraft) {
		s.Fatalf("%.80s: the draft is gone after %v", text, err)
	}
}

// interrupt submits text, and cancels it once the transcript has phrase, and the status line the activity.
func (s *session) interrupt(text, phrase, activity string) error {
	ctx, cancel := context.WithCancel(s.Context())
	ended := make(chan error)
	go func() {
		_, err := s.chat.Submit(ctx, text)
		ended <- err
	}()
	testenv.Eventually(s, "the transcript has "+phrase, func() bool { return strings.Contains(s.text(), phrase) })
	testenv.Eventually(s, "the activity is "+activity, func() bool { return strings.HasPrefix(s.activity(), activity) })
	cancel()
	return <-ended
}

func TestStartsWithNothingAndContactsNothing(t *testing.T) {
	s := newWorld(t, "network.mode = 'local-only'\nmemory.capture = false\n").open(chat.Config{})
	s.shows(`^notice: no model is chosen; pick one with /models`)
	s.equal(s.status, screen.Status{Engine: "native", Network: "local-only", Mode: "suggest"})
	s.keepsDraft("Hello", "/models")
	s.do("/help")
	s.equal(len(s.server.All()), 0)

	s.do("/models", closed{})
	s.equal(s.status.Model, "")
	s.do("/models", picked("ollama/scripted"))
	s.task(replies{says("Hi.")})
	s.shows(`^task: Go on\nanswer: Hi\.$`)
	if s.status.Tokens == 0 || s.status.Model != "ollama/scripted" || s.status.Activity != "" {
		t.Errorf("the status is %+v", s.status)
	}
}

func TestTaskThatIsNotTakenKeepsItsDraft(t *testing.T) {
	w := newWorld(t, usual)
	t.Setenv("OPENAI_API_KEY", "a-key-that-is-long-enough")
	s := w.open(chat.Config{Flags: policy.Flags{Model: "ollama/missing"}})
	s.keepsDraft("Hello", "not found", "`/models ollama`")
	s.do("/model ollama/scripted")
	s.keepsDraft("Use a-key-that-is-long-enough", "provider's key")
	s.hides("long-enough")
	s.keepsDraft(strings.Repeat("a", agent.MaxTask+1), "16 MiB")
	s.equal(len(s.server.Requests()), 0)
}

func TestVoidReplyIsTakenBack(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	s.task(replies{{Text: "Half an ans", Cut: true}, says("A whole answer.")})
	s.shows(`^notice: attempt 1 failed.*\nanswer: A whole answer\.$`)
	s.hides("Half")
}

func TestInterruptedTurnIsCarriedOn(t *testing.T) {
	w := newWorld(t, usual+"agent.mode = 'full-auto'\n")
	w.write("notes", "some notes\n")
	s := w.open(chat.Config{Flags: policy.Flags{Mode: "plan"}})
	s.fails("/continue", "no interrupted turn")
	w.server.Add(calls("read_file", "path", "notes"), writes("new", "x"), providertest.Reply{Text: "Let me think", Hang: true})
	fixture.Must(t, s.interrupt("Read the notes", "think", "the model is writing"))
	s.shows(`^notice: interrupted; /continue`)
	w.server.Add(providertest.Reply{Status: 400, Error: "not today"})
	s.fails("/continue", "not today", "/continue")
	_, err := s.close()
	fixture.Must(t, err)

	s = w.open(chat.Config{Continue: true})
	s.shows(`^task: Read the notes\nsucceeded read_file notes: (?s:.*)some notes(?s:.*)^denied write_file new: (?s:.*)last turn was interrupted`)
	s.equal(s.status.Mode, "plan")
	w.server.Add(providertest.Reply{Expect: "some notes", Text: "They are short."})
	s.do("/continue")
	s.shows(`^answer: They are short\.$`)
	s.equal(w.open(chat.Config{Continue: true}).status.Mode, "full-auto")
}

func TestNextReplyDoesNotJoinAnInterruptedOne(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	s.server.Add(providertest.Reply{Text: "Let me think", Hang: true})
	fixture.Must(t, s.interrupt("Hello", "think", "the model is writing"))
	s.task(replies{says("Second.")})
	s.shows(`^answer: Second\.$`)
}

func TestApprovalShowsTheDiffAndTheReason(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	s.write("a", "old\n")
	s.task(finishes(writes("a", "no\n"), writes("a", "new\n")), screen.Reject, screen.Once)
	s.equal(s.approvals[1], screen.Approval{
		Title: "change a", Reason: "suggest mode asks for each change", Diff: true, Always: "every file edit in this conversation",
		Detail: "--- a/a\n+++ b/a\n@@ -1 +1 @@\n-old\n+new\n",
	})
	s.shows(`^denied write_file a: .*the user said no.*\nsucceeded write_file a`)
	s.shows(`could not verify its changes: all of it\n.*/checkpoint undo`)
	s.equal(s.read("a"), "new\n")

	s.do("/checkpoint diff")
	s.shows(`^\s*\+new$`)
	s.do("/checkpoint undo")
	s.equal(s.read("a"), "old\n")
}

func TestAlwaysEndsWithTheModeAndTheConversation(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	s.task(finishes(writes("a", "1"), writes("b", "1")), screen.Always)
	s.task(finishes(writes("c", "1")))
	s.task(replies{calls("memory_write", "action", "add", "text", "A fact"), says("No.")}, screen.Reject)
	s.equal(s.approvals[1].Always, "")
	for _, change := range [][]string{{"/mode plan", "/mode suggest"}, {"/clear"}} {
		for _, command := range change {
			s.do(command)
		}
		s.task(finishes(writes("a", change[0])), screen.Always)
	}
}

func TestAlwaysIsNoWayToAForbiddenMode(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	s.task(finishes(writes("a", "1")), screen.Always)
	s.configure(usual + "allowed_modes = ['plan', 'suggest']\n")
	s.task(finishes(writes("a", "2"), writes("a", "3")), screen.Always, screen.Reject)
	s.equal(s.approvals[1].Always, "")
	s.equal(s.read("a"), "2")
}

func TestModelAsks(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	ask := calls("ask_user", "question", "Which?", "options", []string{"left", "right"})
	s.task(replies{ask, {Expect: `"content":"right"`, Calls: ask.Calls}, {Expect: "gave no answer", Text: "Fine."}}, typed(" 2 "), closed{})
	s.equal(s.forms[0], screen.Form{Title: "The model asks", Prompt: "Which?", Options: []string{"left", "right"}, Action: "answer"})
}

func TestModesFollowPolicy(t *testing.T) {
	s := newWorld(t, usual+"allowed_modes = ['plan', 'suggest', 'auto-edit']\n").open(chat.Config{})
	for _, want := range []string{"auto-edit", "plan", "suggest", "auto-edit"} {
		fixture.Must(t, s.chat.CycleMode(t.Context()))
		s.equal(s.status.Mode, want)
	}
	s.keepsDraft("/mode full-auto", "allowed_modes")
	s.keepsDraft("/mode fast", "no mode")
	s.do("/mode", closed{})
	s.equal(len(s.pickers[0].Choices), 3)
	s.task(finishes(writes("a", "1")))

	s.configure(usual + "allowed_modes = ['plan', 'full-auto']\n")
	s.task(replies{writes("a", "2"), says("I cannot.")})
	s.shows(`does not allow auto-edit mode any more(?s:.*)/checkpoint undo \w+ takes them back`)
	s.equal(s.status.Mode+s.read("a"), "plan1")

	s.configure(usual + "allowed_modes = ['full-auto']\n")
	s.keepsDraft("Go on", "choose full-auto with /mode")
	s.fails("/memory add A fact", "blocked")
	s.do("/mode", picked("full-auto"))
	fixture.Fails(t, s.chat.CycleMode(t.Context()), "no other mode")

	s.configure("nonsense")
	s.keepsDraft("Go on", "config.toml")
	s.configure(usual)
	s.task(replies{says("Back.")})
}

func TestReopeningShedsNoTrustedRule(t *testing.T) {
	w := newWorld(t, usual)
	w.write(".cordon/policy.toml", "version = 1\npaths.read_only = ['a']\n")
	s := w.open(chat.Config{Flags: policy.Flags{Mode: "auto-edit"}})
	s.do("/trust")
	s.do("/trust grant " + s.shows(`trust grant (\S+?)`+"`?$"))
	s.task(replies{writes("a", "1"), says("I cannot.")})
	fixture.Must(t, os.RemoveAll(".cordon"))
	s.keepsDraft("Go on", "trusted rules")
	s.do("/clear")
	s.keepsDraft("Go on", "trusted rules")
	s.do("/trust revoke")
	s.task(finishes(writes("a", "2")))
	s.equal(s.read("a"), "2")
}

func TestNotesAreTakenAndNoExitWaitsForever(t *testing.T) {
	s := newWorld(t, "agent.model = 'ollama/scripted'\n").open(chat.Config{})
	s.task(replies{says("Tabs it is."), says(`["The project indents with tabs"]`)})
	s.do("/clear")
	s.shows(`^notice: .*indents with tabs`)
	s.do("/recall tabs")
	s.shows(`^output: (?s:.*)indents with tabs`)

	s.task(replies{says("Yes."), {Hang: true}})
	testenv.Eventually(t, "notes are being taken", func() bool { return len(s.server.Requests()) == 4 })
	ctx, skip := context.WithCancel(t.Context())
	defer skip()
	fixture.Must(t, s.chat.Close(ctx, func(string) {}, func(status string) {
		if strings.Contains(status, "notes") {
			skip()
		}
	}))
	fixture.Fails(t, ctx.Err(), "canceled")
}
