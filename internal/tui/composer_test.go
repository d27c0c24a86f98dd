package tui

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"cordon/internal/chat/screen"

	tea "charm.land/bubbletea/v2"
)

func TestSuggestionsMoveWithoutRunning(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.press("/")
		d.sees("─ Commands ", " 1/23 ", "› /models", "Choose a model", "/recall QUERY", "!/extra19", "tab/enter fill")
		d.press(down, down)
		d.sees("› /recall", " 3/23 ")
		d.press(backTab)
		d.sees("› /mode ")
		d.press(up, up)
		d.sees("› /extra19", " 23/23 ", "!/models")
		d.press("a19")
		d.sees("› /extra19", " 1/1 ")
		d.called()
	})
}

func TestEnterFillsAPartialCommandAndRunsAWholeOne(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.press("/mo", down, enter)
		d.sees("› /mode\n", "enter run")
		d.called()
		d.press(enter)
		d.press("/mode", enter) // although /models is listed first
		d.called("/mode", "/mode")
	})
}

func TestTabFillsCommandsAndTheirArguments(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.press("/mode", tab)
		d.sees("› /mode plan", "Read only", "/mode suggest", "Ask first")
		d.press(down, tab, tab)
		d.called()
		d.press(enter, "/rec", tab)
		d.sees("─ Message ", " /recall QUERY ")
		d.press("mode", enter, "/usr/bin/env is missing", enter)
		d.called("/mode suggest", "/recall mode", "/usr/bin/env is missing")
	})
}

func TestEscapeHidesSuggestionsBeforeItInterrupts(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.hang()
		d.press("task", enter, "/mo", esc)
		d.sees("› /mo\n", "!Choose a model", "Working")
		d.called("task")
		d.press(esc)
		d.sees("› /mo\n", "· Interrupted.", "!Working")
		d.called("task", "<interrupted>")
		d.press(tab)
		d.sees("Choose a model")
	})
}

func TestEditing(t *testing.T) {
	for want, keys := range map[string][]string{
		"abc":            {"ac", left, "b", right, right},
		"one\ntwo":       {"one", ctrl('j'), "two"},
		"one!\ntwo?":     {"one", ctrl('j'), "two", up, "!", down, "?"},
		"<middle>":       {"middle", home, "<", end, ">"},
		"keep ":          {"keep these words", ctrl('w'), ctrl('w')},
		"b a ":           {"a b ", "\x1b[1;5D", ctrl('k'), ctrl('a'), ctrl('y')},
		"right":          {"left right", "\x1bb", ctrl('u')},
		"bc":             {"abc", home, ctrl('d')},
		"日x語":            {"日本語", left, backspace, "x"},
		"日本x語\nabcd":     {"日本語", ctrl('j'), "abcd", up, "x"},
		"no family ":     {"no family ", paste("👨‍👩‍👧"), backspace},
		"shift\nenter":   {"shift", "\x1b[13;2u", "enter"},
		"a\nb\nc\td\n e": {paste("\ufeffa\r\nb\rc\td\n e")},
	} {
		atDesk(t, func(d *desk) {
			d.press(keys...)
			d.called()
			d.press(enter)
			d.called(want)
		})
	}
}

func TestTheCursorFollowsWideCharacters(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.press("日本語", left)
		if at := d.terminal.CursorPosition(); at.X != 6 || strings.Split(d.text(), "\n")[at.Y] != "› 日本語" {
			t.Errorf("the cursor is at %v of\n%s", at, d.text())
		}
	})
}

func TestUpRecallsHistoryOnlyFromASingleLine(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.Reset([]screen.Item{{Kind: screen.Task, Text: "resumed"}, {Kind: screen.Answer, Text: "no history"}})
		d.settle()
		d.press("/models", enter, "draft", up)
		d.sees("─\n› /models\n", "!Choose a model")
		d.press(up, up)
		d.sees("─\n› resumed\n")
		d.press(down, down)
		d.sees("─\n› draft\n")
		d.press(ctrl('j'), "more", up, up, up)
		d.sees("› draft\n  more\n")
	})
}

func TestShiftTabCyclesOnlyFromAnEmptyIdleComposer(t *testing.T) {
	atDesk(t, func(d *desk) {
		done := d.hang()
		d.press(esc, enter, "task", backTab, enter, backTab)
		done <- nil
		d.settle()
		d.called("task")
		d.sees("shift+tab mode")
		d.press(backTab + backTab)
		d.called("task", "<mode>", "<mode>")
	})
}

func TestAPasteOnlyInserts(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.press(paste("/models\r"), paste("second\r\x03\x04\x1b[Z\t\r"))
		d.sees("› /models\n  second\n", `\x03\x04`)
		d.press(paste("\x1b]0;never ended"), paste("last"))
		d.sees("last")
		d.called()
	})
}

func TestALongDraftScrollsAndIsSentWhole(t *testing.T) {
	atDesk(t, func(d *desk) {
		long := numbered("line %d", 12000) + strings.Repeat("語 wide ", 20000) + "\nlast"
		d.press(paste(long))
		d.sees("↑ ", "  last\n", "line 12002/12002", "suggest mode")
		d.press(slices.Repeat([]string{up}, 10)...)
		d.sees("↓ ", "!last", "line 12001/12002")
		d.program.Send(tea.PasteMsg{Content: strings.Repeat("x", longestDraft)})
		d.sees("A draft holds 16 MiB, so nothing was pasted")
		d.press(enter)
		d.called(long)
	})
}

func TestCtrlCInterruptsThenClearsThenQuits(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.hang()
		d.press("task", enter, ctrl('d'), "/mo", ctrl('c'))
		d.called("task", "<interrupted>")
		d.sees("› /mo\n")
		d.press(ctrl('c'))
		d.sees("!› /mo", "Ctrl+Y")
		d.press(ctrl('y'))
		d.sees("› /mo\n")
		d.press(ctrl('c'), ctrl('c'))
		d.called("task", "<interrupted>", "<quit>")
		if !d.ended.Load() || d.terminal.IsAltScreen() {
			t.Error("the chat is still open")
		}
	})
}

func TestCtrlCLeavesWorkThatWillNotStop(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.submit = func(context.Context, string) (bool, error) { <-d.ctx.Done(); return false, nil }
		d.press("task", enter, ctrl('c'), ctrl('c'))
		d.sees("Interrupting", "!leave")
		time.Sleep(5 * time.Second)
		d.sees("ctrl+c leave the chat")
		d.press(ctrl('c'))
		d.pause()
		if _, stopped := errors.AsType[*Stopped](context.Cause(d.model.ctx)); !stopped || !d.ended.Load() {
			t.Error("the chat is still open")
		}
	})
}

func TestAFailedQuitKeepsTheChatOpen(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.Show(screen.Item{Kind: screen.Answer, Text: "precious"})
		d.quit = func(context.Context) error { return errors.New("the disk is full") }
		d.press(ctrl('d'))
		d.sees("precious", "\n! the disk is full")
		d.quit = nil
		d.press(ctrl('d'))
		if d.called("<quit>", "<quit>"); !d.ended.Load() {
			t.Error("the chat is still open")
		}
	})
}

func TestATextThatWasNotTakenComesBack(t *testing.T) {
	atDesk(t, func(d *desk) {
		done := d.hang()
		d.press("/nonsense", enter, "typed since")
		done <- fmt.Errorf("no such command: %w", screen.ErrKeepDraft)
		d.sees("\n! no such command", "› /nonsense\n  typed since\n")
	})
}

func TestEnterDuringWorkQueues(t *testing.T) {
	atDesk(t, func(d *desk) {
		done := d.hang()
		d.press("first", enter, "second", enter, "third", enter)
		d.sees("» Queued: second\n» Queued: third")
		d.called("first")
		done <- nil
		d.sees("!second", "» Queued: third")
		d.press(up)
		d.sees("!Queued", "› third")
		d.press(enter, esc)
		d.sees("!Queued", "› third")
		d.press(enter, "fourth", enter)
		done <- errors.New("it failed")
		d.sees("!Queued", "› fourth")
		d.called("first", "second", "<interrupted>", "third")
	})
}

func TestATaskTypedDuringTheStartIsNotLost(t *testing.T) {
	chat := &script{start: func(context.Context) error { time.Sleep(3 * time.Second); return nil }}
	setup{chat: chat}.run(t, func(d *desk) {
		d.press("early", enter)
		d.called()
		time.Sleep(3 * time.Second)
		d.called("early")
	})
}

func TestAPanicIsShownAndTheChatCanStillBeSaved(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.submit = func(context.Context, string) (bool, error) { panic("oh dear") }
		d.press("task", enter, ctrlHome)
		d.sees("oh dear")
		d.press(ctrl('d'))
		d.called("task", "<quit>")
	})
}
