package tui

import (
	"fmt"
	"slices"
	"strings"

	"cordon/internal/chat/screen"

	tea "charm.land/bubbletea/v2"
)

type choice struct {
	verdict          screen.Verdict
	key, long, short string
}

type approval struct {
	preview  pager // all that the Chat said, so that every character can be reached in any window
	detail   *entry
	choices  []choice
	selected int
}

func newApproval(a screen.Approval) *approval {
	kind := verbatim
	if a.Diff {
		kind = diff
	}
	p := &approval{
		detail:  exactEntry(a.Detail, kind, plain, cells("│ ", caution)),
		choices: []choice{{screen.Once, "y", "Approve once", "Once"}, {screen.Reject, "n", "Reject", "Reject"}},
	}
	say := func(s string, i ink) {
		e := exactEntry(strings.ReplaceAll(s, "\n", `\n`), prose, i, blanks(gutter))
		e.wrapped = nil
		p.preview.entries = append(p.preview.entries, e)
	}
	say(a.Title, strong)
	if a.Reason != "" {
		say("Why: "+a.Reason, plain)
	}
	if a.Always != "" {
		say("Always allows: "+a.Always, muted)
		p.choices = slices.Insert(p.choices, 1, choice{screen.Always, "a", "Always", "Always"})
	}
	p.preview.entries = append(p.preview.entries, p.detail)
	return p
}

func (p *approval) press(key tea.KeyPressMsg) *answer {
	name := key.String()
	switch name {
	case "enter":
		return &answer{verdict: p.choices[p.selected].verdict}
	case "right", "tab":
		p.selected = (p.selected + 1) % len(p.choices)
	case "left", "shift+tab":
		p.selected = (p.selected + len(p.choices) - 1) % len(p.choices)
	case "up":
		p.preview.scroll(-1)
	case "down":
		p.preview.scroll(1)
	case "home", "end":
		p.preview.press("ctrl+" + name)
	default:
		p.preview.press(name)
	}
	for _, c := range p.choices {
		if strings.ToLower(name) == c.key {
			return &answer{verdict: c.verdict}
		}
	}
	return nil
}

func (p *approval) paste(string) string { return "A paste cannot answer an approval." }

func (p *approval) view(width, height int) panel {
	spacing := 0
	if height >= 12 {
		spacing = 1
	}
	rows, last := p.preview.view(width, max(height-2-spacing, 1))
	var position string
	if lines := p.detail.text.lines(); !p.preview.atEnd || p.preview.top != (place{}) {
		shown, all := 0, 0
		if len(lines) > 0 {
			all = lines[len(lines)-1].number
		}
		if p.preview.entries[last.entry] == p.detail {
			shown = lines[last.block-1].number
		}
		if position = fmt.Sprintf("line %d/%d", shown, all); !p.preview.atEnd {
			position = more + ", " + position
		}
	}
	rows = slices.Concat([]row{rule(width, "Approval", alert, position)}, rows, make([]row, spacing))
	return panel{rows: append(rows, p.buttons(width))}
}

func (p *approval) buttons(width int) row {
	var long, short, alone row
	for i, c := range p.choices {
		if i == p.selected {
			alone = cells("["+c.short+"]", chosen)
			long, short = join(long, blanks(1), cells("["+c.long+"]", chosen)), join(short, alone)
		} else {
			long, short = join(long, cells("  "+c.long+" ", plain)), join(short, cells(" "+c.short+" ", plain))
		}
	}
	return widest(width, long, short, join(cells("← ", muted), alone, cells(" →", muted)))
}

func (p *approval) hints() []hint {
	hints := []hint{{"enter", "confirm"}, {"esc", "reject"}, {"←→", "select"}}
	if !p.preview.atEnd || p.preview.top != (place{}) {
		hints = append(hints, hint{"↑↓", "scroll"})
	}
	for _, c := range p.choices {
		hints = append(hints, hint{c.key, strings.ToLower(c.short)})
	}
	return hints
}
