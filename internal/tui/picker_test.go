package tui

import (
	"context"
	"fmt"
	"testing"
	"time"

	"cordon/internal/chat/screen"
)

func models() screen.Picker {
	p := screen.Picker{Title: "Models"}
	for i := range 40 {
		p.Choices = append(p.Choices, screen.Choice{Value: fmt.Sprint("v", i+1), Label: fmt.Sprintf("model-%02d", i+1), Detail: []string{"Local", "Hosted"}[i%2], Current: i == 19})
	}
	return p
}

func TestAPickerMovesWithoutChoosing(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.Show(screen.Item{Kind: screen.Answer, Text: numbered("said %d", 100)})
		d.pick(models())
		d.sees("─ Models ", " 20/40 ", "  model-19", "› model-20 (current)", "enter choose")
		for _, step := range []struct {
			key string
			to  int
		}{{down, 21}, {tab, 22}, {up, 21}, {backTab, 20}, {pageDown, 32}, {pageDown, 40}, {down, 1}, {end, 40}, {pageUp, 28}, {home, 1}, {down, 2}} {
			d.press(step.key)
			d.sees(fmt.Sprintf("› model-%02d", step.to), fmt.Sprintf(" %d/40 ", step.to), "said 100")
		}
		d.called()
		d.press(enter)
		d.called("<picked v2 true>")
	})
}

func TestAPickerFiltersTheWholeList(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.pick(models())
		d.sees("!model-3")
		d.press("hosted -3")
		d.sees("› model-30", "model-38", " 1/5 ")
		d.press("x", enter)
		d.sees("Nothing matches", " 0/0 ")
		d.press(ctrl('u'))
		d.sees(" 20/40 ", "type to filter")
		d.press(paste("model-39\r\n"))
		d.sees("› model-39", " 1/1 ")
		d.called()
		d.press(enter)
		d.called("<picked v39 true>")
	})
}

func TestEscapeClosesAPickerAndKeepsTheDraft(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.hang()
		d.press("task", enter)
		d.draft("my draft")
		d.pick(models())
		d.press("filter", esc)
		d.sees("› my draft\n", "!Models", "Working")
		d.called("task", "<picked  false>")
	})
}

func TestAShortWindowShowsFewerRows(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.pick(models())
		d.resize(30, 7)
		d.sees("› model-20", "!model-15", "native", "local-only")
		d.press(esc, "/", up)
		d.sees("› /extra19", "!extra15", "› /\n", "native")
	})
}

var feedback = screen.Form{Title: "Feedback", Prompt: "It stays here.", Action: "save locally"}

func TestAFormIsNeitherATaskNorACommand(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.press("earlier", enter)
		d.compose(feedback)
		d.press(enter, up, backTab, "/mode")
		d.sees("─ Feedback ", "│ It stays here.", "› /mode\n", "enter save locally", "!earlier", "!Set the mode")
		d.press(ctrl('j'), paste("is odd\r"), up, up, "x")
		d.called("earlier")
		d.press(enter, up)
		d.called("earlier", "<form x/mode\nis odd\n true>")
		d.sees("› earlier\n")
	})
}

func TestEscapeCancelsAForm(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.draft("my draft")
		d.compose(screen.Form{Title: "Question", Prompt: numbered("asked %d", 40), Options: []string{"red", "blue"}, Draft: "kept"})
		d.sees("asked 1\n", "↓ more", "› kept\n", "enter send")
		d.press(pageDown, pageDown, pageDown)
		d.sees("  1. red\n  2. blue\n")
		d.press(esc)
		d.called("<form  false>")
		d.sees("› my draft\n")
	})
}

func TestFeedbackTypedAheadDoesNotBecomeATask(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.submit = func(ctx context.Context, _ string) (bool, error) {
			time.Sleep(time.Second / 2)
			_, _, err := d.Compose(ctx, feedback)
			return false, err
		}
		d.press("/feedback\rprivate\r")
		d.pause()
		d.press(esc)
		d.sees("› private\n")
		d.called("/feedback")
	})
}
