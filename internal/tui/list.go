package tui

import (
	"fmt"
	"strings"
)

// option is a row of a list.
type option struct {
	value, label, detail string
	current              bool
}

// list is what suggestions and pickers share: options, and a window that follows the highlighted one.
type list struct {
	options  []option
	selected int
	top      int
	height   int
}

// step moves by one row, and goes round at the ends.
func (l *list) step(by int) {
	if n := len(l.options); n > 0 {
		l.selected = (l.selected + by + n) % n
	}
}

func (l *list) jump(to int) { l.selected = max(min(to, len(l.options)-1), 0) }

func (l *list) position() string {
	return fmt.Sprintf("%d/%d", min(l.selected+1, len(l.options)), len(l.options))
}

func (l *list) view(width, height int) (rows []row) {
	l.height = height
	l.top = max(min(l.top, l.selected, len(l.options)-height), l.selected-height+1, 0)
	shown := l.options[l.top:min(l.top+height, len(l.options))]
	names, column := make([]row, len(shown)), 0
	for i, o := range shown {
		lead, colour := blanks(gutter), plain
		if l.top+i == l.selected {
			lead, colour = cells("› ", chosen), chosen
		}
		var current row
		if o.current {
			current = cells(" (current)", good)
		}
		names[i] = join(lead, label(o.label, colour, width-gutter-current.width()), current)
		column = max(column, min(names[i].width(), width/2))
	}
	for i, o := range shown {
		r := join(names[i], blanks(column-names[i].width()))
		if room := width - r.width() - 2; room >= widestCell {
			r = join(r, blanks(2), label(strings.ReplaceAll(o.detail, "\n", " "), muted, room))
		}
		rows = append(rows, r)
	}
	return rows
}
