package tui

import (
	"slices"
	"strings"

	"cordon/internal/chat/screen"

	tea "charm.land/bubbletea/v2"
)

type picker struct {
	screen.Picker
	list
	filter editor
}

func newPicker(offer screen.Picker) *picker {
	p := &picker{Picker: offer}
	p.search()
	return p
}

// search keeps the choices that have every word of the filter, in their order.
func (p *picker) search() {
	words := strings.Fields(strings.ToLower(p.filter.text))
	p.list = list{height: p.height}
	for _, c := range p.Choices {
		all := strings.ToLower(c.Label + " " + c.Detail + " " + c.Value)
		if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(all, word) }) {
			continue
		}
		if c.Current && len(words) == 0 {
			p.selected = len(p.options)
		}
		p.options = append(p.options, option{c.Value, c.Label, c.Detail, c.Current})
	}
}

func (p *picker) press(key tea.KeyPressMsg) *answer {
	before := p.filter.text
	switch key.String() {
	case "enter":
		if len(p.options) > 0 {
			return &answer{text: p.options[p.selected].value, given: true}
		}
	case "up", "shift+tab":
		p.step(-1)
	case "down", "tab":
		p.step(1)
	case "pgup":
		p.jump(p.selected - p.height)
	case "pgdown":
		p.jump(p.selected + p.height)
	case "home":
		p.jump(0)
	case "end":
		p.jump(len(p.options))
	case "ctrl+u":
		p.filter.set("")
	case "ctrl+j", "shift+enter", "alt+enter":
	default:
		p.filter.press(key)
	}
	if p.filter.text != before {
		p.search()
	}
	return nil
}

func (p *picker) paste(s string) string {
	if len(p.filter.text)+len(s) > chunk {
		return "That is too long for a filter, so nothing was pasted."
	}
	p.filter.insert(strings.Join(strings.Fields(s), " "))
	p.search()
	return ""
}

func (p *picker) view(width, height int) panel {
	const most = 12
	filter := p.filter.view(width, 1, "type to filter")
	if p.filter.top == 0 {
		filter.rows[0] = join(cells("? ", muted), filter.rows[0][gutter:]) // the pointer belongs to the list
	}
	height = max(min(height-2, most, len(p.Choices)), 1)
	rows := p.list.view(width, height)
	if len(rows) == 0 {
		rows = []row{cells("  Nothing matches.", muted)}
	}
	rows = append(rows, make([]row, height-len(rows))...) // the filter stays where it is
	return stack(panel{rows: []row{rule(width, p.Title, chosen, p.position())}}, filter, panel{rows: rows})
}

func (p *picker) hints() []hint {
	return []hint{{"enter", "choose"}, {"esc", "close"}, {"↑↓", "move"}, {"ctrl+u", "clear filter"}}
}
