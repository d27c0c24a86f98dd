package tui

import (
	"cmp"
	"fmt"
	"strings"

	"cordon/internal/chat/screen"

	tea "charm.land/bubbletea/v2"
)

// form has an editor of its own, so its text meets neither the draft, the history nor the commands.
type form struct {
	screen.Form
	prompt pager
	editor editor
}

func newForm(f screen.Form) *form {
	p := &form{Form: f}
	p.editor.set(f.Draft)
	say := func(s string, margin row) {
		p.prompt.entries = append(p.prompt.entries, &entry{text: text{source: s}, mark: margin, margin: margin})
	}
	say(f.Prompt, cells("│ ", accent))
	for i, option := range f.Options {
		say(fmt.Sprintf("%d. %s", i+1, strings.ReplaceAll(option, "\n", " ")), blanks(gutter))
	}
	return p
}

func (p *form) press(key tea.KeyPressMsg) *answer {
	if key.String() == "enter" && strings.TrimSpace(p.editor.text) != "" {
		return &answer{text: p.editor.text, given: true}
	}
	if !p.prompt.press(key.String()) {
		p.editor.press(key)
	}
	return nil
}

func (p *form) paste(s string) string {
	if !p.editor.insert(s) {
		return tooLong
	}
	return ""
}

func (p *form) view(width, height int) panel {
	var placeholder string
	if len(p.Options) > 0 {
		placeholder = "A number, or your own words"
	}
	field := p.editor.view(width, max(min(height/2, draftRows), 1), placeholder)
	rows, _ := p.prompt.view(width, max(height-1-len(field.rows), 0))
	var note string
	if !p.prompt.atEnd {
		note = more + ", pgdn"
	}
	return stack(panel{rows: append([]row{rule(width, p.Title, chosen, note)}, rows...)}, field)
}

func (p *form) hints() []hint {
	return []hint{{"enter", cmp.Or(p.Action, "send")}, {"esc", "cancel"}, {"ctrl+j", "new line"}}
}
