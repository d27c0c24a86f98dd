package chat_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cordon/internal/chat"
	"cordon/internal/conversation"
	"cordon/internal/provider/providertest"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
)

// save returns the conversation's id.
func (s *session) save() string {
	s.Helper()
	s.do("/save")
	return s.shows(`saved conversation (\S+)\n\z`)
}

func TestFailedSaveKeepsTheConversation(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	s.fails("/save", "nothing to save")
	s.task(replies{says("First.")})
	id := s.save()
	mend := s.breakDir("sessions")
	s.fails("Remember the zebra", "could not be saved", "/save")
	s.equal(s.status.Unsaved, true)

	for _, blocked := range []string{"/clear", "/resume " + id, "/model openai/scripted", "/quit", "/save"} {
		s.fails(blocked, "not a directory", "/quit discard")
	}
	fixture.Fails(t, s.chat.Quit(t.Context()), "/save")
	s.keepsDraft("Another task", "/save")
	s.do("/quit discard", picked("stay"))
	s.do("/quit discard", closed{})
	s.shows("^task: Remember the zebra")
	s.equal(len(s.server.Requests()), 1)

	copied := s.dir + "/a copy.json"
	s.do(`/save "` + copied + `"`)
	var whole conversation.Whole
	fixture.Must(t, json.Unmarshal([]byte(s.read(copied)), &whole))
	s.equal(whole.Entries[2].Message.Text, "Remember the zebra")
	s.private(copied)
	s.keepsDraft(`/save "`+copied+`"`, "exists")

	mend()
	s.task(replies{{Expect: "zebra", Text: "Second."}})
	s.equal(s.status.Unsaved, false)
	s.equal(s.save(), id)
	quit, err := s.try("/quit")
	s.equal([]any{quit, err}, []any{true, nil})
	s.open(chat.Config{Resume: id}).shows(`zebra\ntask: Go on\nanswer: Second`)
}

func (w *world) private(path string) {
	w.Helper()
	info, err := os.Stat(path)
	fixture.Must(w, err)
	w.equal(info.Mode(), os.FileMode(0o600))
}

func TestLeavingADiskThatNeverRecovers(t *testing.T) {
	w := newWorld(t, usual)
	w.breakDir("sessions")
	s := w.open(chat.Config{})
	s.fails("Hello", "could not be saved")
	quit, err := s.try("/quit discard", picked("discard"))
	s.equal([]any{quit, err}, []any{true, nil})
	lines, err := s.close()
	s.equal([]any{lines, err}, []any{"", nil})

	s = w.open(chat.Config{})
	s.fails("Hello", "could not be saved")
	_, err = s.close() // as after a signal
	fixture.Fails(t, err, "is lost")
}

func TestSwitchingConversations(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{Flags: policy.Flags{Mode: "auto-edit"}})
	s.fails("/sessions", "no saved conversation")
	s.server.Add(finishes(writes("a", "1"))...)
	s.do("\ufeffAbout zebras\r\nand more")
	first, tokens := s.save(), s.status.Tokens
	s.do("/clear")
	s.hides("zebras")
	older := s.shows(`/checkpoint undo (\w+)`)
	s.equal(s.status.Tokens, 0)

	s.do("/model openai/scripted")
	s.task(finishes(providertest.Reply{Reject: "zebras", Calls: writes("b", "1").Calls}))
	second := s.save()
	s.keepsDraft("/resume zz", "there is no conversation", "`/sessions --all`")
	s.fails("/sessions rm "+second[:len(second)-1], "/clear first")
	s.do("/sessions", closed{})
	s.shows("^answer: Done")
	s.do("/sessions", picked(first))
	choices := s.pickers[1].Choices
	s.equal([]any{choices[0].Value, choices[0].Current, choices[1].Label, choices[1].Current}, []any{second, true, "About zebras", false})
	s.shows(`^task: About zebras\nand more\nsucceeded write_file a`)
	s.equal([]any{s.status.Model, s.status.Tokens}, []any{"ollama/scripted", tokens})

	s.do("/checkpoint diff") // its own, though another is newer
	s.shows(`^output: (?s:.*)\+\+\+ b/a`)
	s.do("/clear")
	lines, err := s.close()
	fixture.Must(t, err)
	s.match(lines, "checkpoint undo \\w+`\nearlier changes .*: "+older+"\ngo on with `cordon chat --resume "+first+"`")

	t.Chdir(t.TempDir())
	_, err = chat.Open(t.Context(), chat.Config{CommandLine: s.commands, Resume: first})
	fixture.Fails(t, err, "belongs to")
}

func TestTwoChatsOnOneConversation(t *testing.T) {
	w := newWorld(t, usual)
	one := w.open(chat.Config{})
	one.task(replies{says("First.")})
	id := one.save()
	two := w.open(chat.Config{Resume: id})
	two.task(replies{says("From two.")})
	one.task(replies{says("From one.")})
	fork := one.shows(`changed or deleted conversation ` + id + `, so this one goes on as (\S+)`)
	w.open(chat.Config{Resume: id}).hides("From one")
	w.open(chat.Config{Resume: fork}).shows("From one")
}

func TestConversationFollowsNoChangedAddress(t *testing.T) {
	s := newWorld(t, usual+"agent.context_tokens = 100000\n").open(chat.Config{Flags: policy.Flags{Model: "openai/scripted"}})
	s.task(replies{says("First.")})
	// This is still the test's server, at an address that does not count as loopback.
	moved := strings.Replace(s.server.URL, "http://127.0.0.1", "https://[::ffff:127.0.0.1]", 1)
	s.configure(usual + "agent.context_tokens = 100000\nproviders.openai.base_url = '" + moved + "/v1'\n")
	s.keepsDraft("Go on", "has not been sent before", "/model openai/scripted")
	s.do("/model openai/scripted")
	s.fails("Go on", "/continue carries") // the turn has begun, and the transport has its say
}

func TestFeedbackStaysLocal(t *testing.T) {
	s := newWorld(t, usual).open(chat.Config{})
	const remark = "/clear is slow 🐢\nand more"
	mend := s.breakDir("feedback")
	s.do("/feedback don't \"quote", typed(remark), closed{})
	s.equal([]string{s.forms[0].Draft, s.forms[1].Draft}, []string{`don't "quote`, remark})
	s.match(s.forms[1].Prompt, "could not be saved")
	mend()
	s.do("/feedback", func() any { return typed(s.forms[2].Draft) })
	s.do("/feedback", closed{})
	s.equal(s.forms[3].Draft, "")

	files, _ := filepath.Glob(s.home + "/feedback/*")
	s.equal(files, []string{s.shows(`saved your feedback in (\S+)`)})
	s.private(files[0])
	var saved struct {
		Version int
		Text    string
	}
	fixture.Must(t, json.Unmarshal([]byte(s.read(files[0])), &saved))
	s.equal([]any{saved.Version, saved.Text}, []any{1, remark})
	s.hides("slow")
	s.hides("quote")
	s.task(replies{{Reject: "slow|feedback", Text: "Hi."}})
}
