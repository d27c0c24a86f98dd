package tui

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"cordon/internal/chat/screen"
)

var command = screen.Approval{Title: "run a command", Reason: "suggest mode asks", Detail: "make test", Always: "this command"}

func TestApprovalKeys(t *testing.T) {
	for _, c := range []struct {
		keys          []string
		shown, answer string
		last          string
	}{
		{nil, "[Approve once]", "<once>", enter},
		{[]string{tab}, "[Always]", "<always>", enter},
		{[]string{right, right}, "[Reject]", "<reject>", enter},
		{[]string{backTab}, "[Reject]", "<reject>", enter},
		{[]string{right, left, down, pageDown}, "[Approve once]", "<reject>", esc},
		{[]string{left}, "[Reject]", "<once>", "y"},
		{nil, "Always allows: this command", "<always>", "a"},
		{nil, "enter confirm  esc reject", "<reject>", "n"},
	} {
		atDesk(t, func(d *desk) {
			d.draft("my draft")
			d.approve(command)
			d.press(c.keys...)
			d.sees("─ Approval ", "  run a command\n", "Why: suggest mode asks", "│ make test\n", c.shown)
			d.called()
			d.press(c.last)
			d.called(c.answer)
			d.sees("!Approval", "› my draft\n")
		})
	}
}

func TestAlwaysIsOnlyThereIfOffered(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.approve(screen.Approval{Title: "git push"})
		d.press("a", tab)
		d.sees("!lways", "[Reject]")
		d.called()
	})
}

func TestAnApprovalScrollsItsPreviewAndNotTheTranscript(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.resize(80, 30)
		d.Show(screen.Item{Kind: screen.Answer, Text: numbered("said %d", 100)})
		d.approve(screen.Approval{Title: "write", Diff: true, Detail: "--- a/f\n+++ b/f\n@@ -1 +1,96 @@\n--- old\n" + numbered("+new %d", 96)})
		d.sees("said 100", "↓ more, line 19/100", "↑↓ scroll")
		if added, removed, name := d.styleOf("+new 1"), d.styleOf("--- old"), d.styleOf("--- a/f"); added.Fg == nil || removed.Fg == nil || added.Fg == removed.Fg || name.Fg != nil {
			t.Errorf("the colours are %v, %v and %v", added.Fg, removed.Fg, name.Fg)
		}
		d.press(down, down, up)
		d.sees("line 20/100")
		d.press(pageDown, pageDown, pageUp)
		d.sees("line 39/100", "said 100")
		d.press(end)
		d.sees("+new 96", "!↓ more")
		d.called()
	})
}

func TestEveryCharacterOfAnApprovalCanBeReached(t *testing.T) {
	long := func(name string) string { return strings.ReplaceAll(numbered(name+"%d語", 12), "\n", "_") }
	a := screen.Approval{Title: long("t"), Reason: long("r"), Always: long("a"), Detail: strings.Repeat(long("d"), 50) + "\nrm"}
	for _, size := range [][2]int{{leastWidth, leastHeight}, {41, 12}} {
		atDesk(t, func(d *desk) {
			d.resize(size[0], size[1])
			d.approve(a)
			var read []string
			for more := true; more; d.press(down) {
				_, shown, _ := strings.Cut(d.text(), "─ Approval")
				rows := strings.Split(shown[:strings.Index(shown, "[")], "\n")
				more, rows = strings.Contains(rows[0], "↓"), rows[1:len(rows)-1]
				if read != nil {
					rows = rows[len(rows)-1:]
				}
				read = append(read, rows...)
			}
			bare := strings.NewReplacer(" ", "", "│", "", "↪", "", "\n", "").Replace
			if got, want := bare(strings.Join(read, "")), bare(a.Title+"Why:"+a.Reason+"Always allows:"+a.Always+a.Detail); got != want {
				t.Errorf("at %v the user could read\n%s", size, got)
			}
		})
	}
}

func TestAnApprovalShowsWhatIsInvisible(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.approve(screen.Approval{Title: "one\nWhy: two", Detail: "ls\u202e\u200b\u00a0\u3164\U000e0041 a\ufe0f\x1b[8m\r\n\tx  \n" + strings.Repeat("x", 78) + "-rf"})
		d.sees(`one\nWhy: two`, `│ ls\u202e\u200b\u00a0\u3164\U000e0041 a\ufe0f\x1b[8m\r`, "│ →   x··\n", "\n↪ -rf")
		if d.styleOf(`\u202e`).Attrs == d.styleOf(`ls\`).Attrs {
			t.Error("a spelled character looks like the same letters")
		}
	})
}

func TestKeysThatWereBeingTypedDoNotAnswer(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.press("and ")
		d.approve(command)
		d.press(strings.Split("any day you can, any way", "")...)
		d.press(up, enter)
		d.sees("Keys still go to your draft", "and any day you can, any way")
		d.called()
		d.pause()
		d.sees("enter confirm")
		d.press("y")
		d.approve(command)
		d.press("n") // the draft is no longer being written
		d.called("<once>", "<reject>")
	})
}

func TestCompletingACommandDoesNotAnswer(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.press("/mo")
		d.approve(command)
		d.press(tab, enter)
		d.called()
	})
}

func TestTypingThatResumesAsAnApprovalAppearsDoesNotAnswer(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.press("think")
		time.Sleep(3 * time.Second)
		d.approve(command)
		d.press("a", "y")
		d.called()
		d.pause()
		d.press("w", "a", "y", enter)
		d.sees("Typing does not answer")
		d.called()
	})
}

func TestADeliberateKeyWorksAtOnce(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.press("task", enter)
		d.approve(command)
		d.press("y", "typing")
		d.approve(command)
		d.press(tab, enter, "typing")
		d.approve(command)
		d.press(esc)
		d.called("task", "<once>", "<always>", "<reject>")
	})
}

func TestAKeyAnswersOnlyAnApprovalThatHasBeenDrawn(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.approve(command)
		d.approve(screen.Approval{Title: "the second"})
		d.sees("make test", "!the second")
		frames := d.writes.Load()
		d.model.frames = func() int64 { return frames } // the terminal lags
		d.press("yy")
		d.called("<once>")
		d.pause()
		d.press("n")
		d.called("<once>", "<reject>")
	})
}

func TestAPasteDoesNotAnswer(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.approve(command)
		d.press(paste("y"), paste("\r"), paste("a\n"))
		d.sees("A paste cannot answer")
		d.press(paste("it holds the end mark\x1b[201~\t\ry"))
		d.sees("[Approve once]")
		d.called()
	})
}

func TestAWindowThatHidesAnApprovalCannotApprove(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.approve(command)
		d.resize(12, 3)
		d.press("y", enter)
		d.sees("small")
		d.called()
		d.resize(80, 24)
		d.press("y")
		d.called("<once>")
	})
}

func TestAnAnswerAfterAnInterruptionDoesNotCount(t *testing.T) {
	b := newBridge()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	late := lateDone{ctx, func() { // both are ready by the time that Approve looks
		m := offline(80, 24)
		b.apply(m)
		m.resolve(m.question(), answer{verdict: screen.Once})
	}}
	if verdict, err := b.Approve(late, command); verdict != screen.Reject || err == nil {
		t.Errorf("got %v, %v", verdict, err)
	}
}

// lateDone is a context whose end a select is too late to see.
type lateDone struct {
	context.Context
	meanwhile func()
}

func (c lateDone) Done() <-chan struct{} { c.meanwhile(); return nil }

func TestAQuestionEndsWithItsContext(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.submit = func(ctx context.Context, _ string) (bool, error) {
			verdict, err := d.Approve(ctx, command)
			if verdict != screen.Reject || !errors.Is(err, context.Canceled) {
				t.Errorf("Ctrl+C gave %v, %v", verdict, err)
			}
			ctx, cancel := context.WithTimeout(d.ctx, time.Second)
			defer cancel()
			_, err = d.Approve(ctx, screen.Approval{Title: "in a hurry"})
			return false, err
		}
		d.press("task", enter)
		d.press(ctrl('c'))
		d.sees("in a hurry", "!make test")
		d.pause()
		d.sees("!in a hurry", "deadline exceeded")
	})
}
