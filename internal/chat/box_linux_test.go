package chat_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"cordon/internal/chat"
	"cordon/internal/chat/screen"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
	"cordon/runner"
)

func TestAsOrdinaryUser(t *testing.T) { testenv.RepeatAsOrdinaryUser(t) }

// TestInTheSandbox has one home for its parts, since making an image takes most of the time.
func TestInTheSandbox(t *testing.T) {
	testenv.NeedNamespaces(t)
	w := newWorld(t, usual+"[[commands]]\nmatch = ['touch', 'asked']\ndecision = 'ask'\n")
	w.write(".cordon/verifiers.toml", `version = 1
[[checks]]
id = "has-a"
command = ["cat", "a"]
[[checks]]
id = "writes"
command = ["touch", "by-check"]
[[checks]]
id = "slow"
command = ["sleep", "600"]
`)
	for _, part := range []func(*world){commandsAndAlways, boxesEnd, ownStage, checks} {
		part(w)
	}
}

func commandsAndAlways(w *world) {
	s := w.open(chat.Config{})
	s.task(finishes(runs("echo 1 >> count"), runs("echo 1 >> count"), runs("echo 2 >> count"), runs("touch asked"), runs("touch asked")),
		screen.Always, screen.Reject, screen.Always, screen.Reject)
	s.equal(s.read("count"), "1\n1\n")
	s.equal(s.approvals[0], screen.Approval{
		Title: "run a command", Reason: "suggest mode asks for each change", Detail: "echo 1 >> count", Always: "this exact command in this conversation",
	})
	s.match(s.approvals[2].Reason, `the rule ask "touch asked"`)
	s.equal(s.approvals[2].Always, "")
	s.equal(s.status.Image, s.shows(`^notice: pinned (sha256:\w{64})`))
}

func boxesEnd(w *world) {
	s := w.open(chat.Config{Flags: policy.Flags{Mode: "auto-edit"}})
	marker := fmt.Sprint("601.", rand.Uint64()) // the start of no other test's
	for _, command := range []string{"/mode full-auto", "/model openai/scripted", "/clear", "/quit"} {
		s.task(replies{runs("sleep " + marker + " >/dev/null 2>&1 &"), says("It runs.")})
		s.do("/policy")
		testenv.Eventually(w, "it runs", func() bool { return len(testenv.Processes(marker)) == 1 })
		quit, err := s.try(command)
		if fixture.Must(w, err); quit {
			_, err = s.close()
		}
		s.equal([]any{command, len(testenv.Processes(marker)), err}, []any{command, 0, nil})
	}
}

func ownStage(w *world) {
	config := chat.Config{Stage: runner.StageNew, Flags: policy.Flags{Mode: "auto-edit"}}
	s, other := w.open(config), w.open(config)
	s.task(finishes(runs("echo mine > a")))
	first := s.status.Stage
	other.task(finishes(writes("b", "theirs")))
	s.do("/verify has-a")
	s.shows("checking stage " + first + "(?s:.*)^PASS has-a")
	s.do("/stage diff")
	s.shows(`\+mine`)
	s.equal(s.read("a"), "")

	s.do("/stage apply")
	s.equal([]string{s.read("a"), s.read("b"), s.status.Stage}, []string{"mine\n", "", "new"})
	s.fails("/stage discard", "no stage until")
	s = w.open(chat.Config{Resume: s.save(), Flags: config.Flags})
	s.shows("stage " + first + " is no longer open")
	s.task(finishes(runs("echo again > a")))
	s.do("/stage discard")
	s.task(finishes(runs("echo third > a")))
	third := s.status.Stage
	s.do("/clear")
	s.task(replies{runs("cat a"), {Expect: "third", Text: "It is there."}})
	s.equal([]string{s.read("a"), s.status.Stage}, []string{"mine\n", third})
	lines, err := s.close()
	fixture.Must(w, err)
	s.equal(strings.Count(lines, "the work is in stage "+third), strings.Count(lines, "the work is in"))
	s.match(lines, "cordon stage apply "+third)

	for stage, want := range map[string]string{first: "is applied", "0000": "there is no stage"} {
		_, err = chat.Open(w.Context(), chat.Config{CommandLine: w.commands, Stage: stage})
		fixture.Fails(w, err, want)
	}
	_, err = chat.Open(w.Context(), chat.Config{CommandLine: w.commands, Stage: runner.StageNew, Resume: other.save()})
	fixture.Fails(w, err, "still open")
}

func checks(w *world) {
	s := w.open(chat.Config{Flags: policy.Flags{Mode: "plan"}})
	_, _ = s.try("/verify writes")
	s.shows(`FAIL writes(?s:.*)Read-only`)
	s.do("/mode suggest")
	s.do("/verify writes")
	_, err := os.Stat("by-check")
	fixture.Must(w, err)

	_ = s.interrupt("/verify has-a slow", "PASS has-a", "running slow (2 of 2)")
	s.equal(s.status.Activity, "")
}
