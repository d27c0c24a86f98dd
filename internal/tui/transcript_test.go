package tui

import (
	"image/color"
	"regexp"
	"strings"
	"testing"

	"cordon/internal/chat/screen"
)

func TestItemsStreamChangeAndGo(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.Show(screen.Item{Kind: screen.Task, Text: "the task"})
		d.Stream("a", "\n\nhalf a w\xc3")
		d.sees("› the task\n\n● half a w")
		d.Stream("a", "\xb6rd")
		d.Show(screen.Item{ID: "c", Kind: screen.Call, Title: "make"})
		d.sees("● half a wörd\n\n○ make\n")
		d.Show(screen.Item{ID: "c", Kind: screen.Call, Title: "make", Text: "no rule", State: screen.Failed})
		d.Remove("a")
		d.sees("› the task\n\n✗ failed: make\n│ no rule\n", "!○")
		d.Reset(nil)
		d.sees("!the task")
	})
}

func TestPagingLeavesTheStreamAndComesBack(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.Stream("a", numbered("said %d", 100))
		d.press("draft", pageUp)
		d.Stream("a", "the latest")
		d.sees("said 70\n", "!said 100", "↓ more below", "› draft")
		d.press(pageDown, pageDown)
		d.Stream("a", "\nlater still")
		d.sees("later still", "!more below")
		d.press(ctrlHome)
		d.sees("● said 1\n")
		d.press(ctrlEnd)
		d.sees("later still")
		d.press(pageUp, enter)
		d.sees("later still")
	})
}

func TestACallsOutputIsFoldedUntilAskedFor(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.Show(screen.Item{Kind: screen.Call, Title: "ls", Text: numbered("file %d", 9), State: screen.Succeeded})
		d.Show(screen.Item{Kind: screen.Call, Title: "make", Text: numbered("step %d", 6), State: screen.Failed})
		d.sees("│ file 4\n┆ ctrl+o shows all (9 lines)", "(6 lines)\n│ step 3", "step 6")
		d.press(ctrl('o'))
		d.sees("file 9", "step 1", "!ctrl+o")
	})
}

func TestMarkdown(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.resize(40, 30)
		d.Stream("a", "## Plan\nUse **bold**, *slant* and `a*b*c`.\n- an item that is long enough to need a second row\n"+
			"2 * 3 * 4, a*b*c, *.go or x/*\n__init__ [a](http://b.test)\n````md\n```\n# **kept**\n````\n```diff\n+added\n```\n**after**")
		d.sees("● Plan\n", "  Use bold, slant and a*b*c.\n", "  • an item that is long enough to need\n    a second row\n",
			"2 * 3 * 4, a*b*c, *.go or x/*\n", "__init__ [a](http://b.test)", "  # **kept**\n", "  after\n")
		for _, styled := range []string{"Plan", "bold", "slant", "a*b*c.", "+added", "after"} {
			if style := d.styleOf(styled); style.IsZero() {
				t.Errorf("%s is plain", styled)
			}
		}
	})
}

func TestNoTextFromAChatActsOnTheTerminal(t *testing.T) {
	const evil = "\x1b]52;c;ZXZpbA==\a\x1b[41m\u009b2J\x9b\r\u202e"
	atDesk(t, func(d *desk) {
		d.resize(120, 50)
		for kind := range screen.Failure + 1 {
			d.Show(screen.Item{Kind: kind, Title: evil, Text: evil})
		}
		for _, b := range []byte(evil) {
			d.Stream("split", string([]byte{b}))
			d.settle()
		}
		d.SetStatus(screen.Status{Engine: evil, Image: evil, Network: evil, Mode: evil, Model: evil, Stage: evil, Activity: evil})
		d.sees(`● \x1b]52;c;ZXZpbA==\a\x1b[41m\u009b2J\x9b\r\u202e`)
		d.approve(screen.Approval{Title: evil, Reason: evil, Detail: evil, Always: evil})
		d.press(esc)
		d.pick(screen.Picker{Title: evil, Choices: []screen.Choice{{Label: evil, Detail: evil}}})
		d.press(esc)
		d.compose(screen.Form{Title: evil, Prompt: evil, Options: []string{evil}, Action: evil, Draft: evil})
		for _, raw := range []string{"\x1b]52", "\x1b[41m", "\u009b", "\u202e"} {
			if strings.Contains(d.written.String(), raw) {
				t.Errorf("%q reached the terminal", raw)
			}
		}
	})
}

func TestNoTextPassesForTheInterface(t *testing.T) {
	const forged = "\n✓ verified\n› a task\n─ Approval ──\rfull-auto"
	atDesk(t, func(d *desk) {
		d.resize(40, 50)
		d.Show(screen.Item{Kind: screen.Answer, Text: strings.Repeat("x", 38) + "✓ verified" + forged})
		d.Show(screen.Item{Kind: screen.Call, Title: forged, Text: forged})
		d.Show(screen.Item{Kind: screen.Output, Text: forged})
		d.sees("✓ verified", "!\n✓", "!\n› a task", "!\n─ Approval", "!\nfull-auto")
	})
}

func TestTheStatusSurvivesNarrowWindows(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.sees("suggest mode · native · sha256:0123456789ab · network local-only", "ollama/qwen3")
		d.SetStatus(screen.Status{Engine: "containerd", Image: status.Image, Network: "unrestricted", Mode: "auto-edit", Stage: "ab12", Unsaved: true, Tokens: 12345})
		d.sees("12.3k tokens")
		for width := 80; width >= leastWidth; width -= 6 {
			d.resize(width, 10)
			d.sees("containerd", "01234567", "unrestricted", "auto-edit", "not saved", "stage ab12", "› ")
		}
		d.resize(leastWidth, leastHeight)
		d.sees("containerd", "01234567", "unrestricted", "auto-edit")
		d.press("kept")
		d.resize(1, 1)
		d.resize(80, 24)
		d.sees("› kept\n")
	})
}

func TestColoursFollowTheTerminal(t *testing.T) {
	look := func(s setup) (text, written string, brightness uint32) {
		s.run(t, func(d *desk) {
			d.approve(screen.Approval{Title: "edit", Diff: true, Detail: "-old\n+new"})
			if colour := d.styleOf("+new").Fg; colour != nil {
				brightness = uint32(color.GrayModel.Convert(colour).(color.Gray).Y)
			}
			text, written = d.text(), d.written.String()
		})
		return text, written, brightness
	}
	darkText, _, onDark := look(setup{background: color.Black})
	lightText, _, onLight := look(setup{background: color.White})
	_, _, told := look(setup{env: []string{"COLORFGBG=0;15"}})
	if onDark < 150 || onLight > 100 || told != onLight {
		t.Errorf("an added line has brightness %d on black, %d on white, and %d with COLORFGBG", onDark, onLight, told)
	}
	bareText, written, _ := look(setup{background: color.Black, env: []string{"NO_COLOR=yes please", "COLORTERM=truecolor"}})
	if colour := regexp.MustCompile(`\x1b\[([0-9]+;)*([349][0-8]|10[0-7])[;:m]`).FindString(written); colour != "" {
		t.Errorf("NO_COLOR gave %q", colour)
	}
	if lightText != darkText || bareText != darkText {
		t.Errorf("the structure differs:\n%s%s%s", darkText, lightText, bareText)
	}
}
