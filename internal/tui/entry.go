package tui

import (
	"fmt"
	"strings"

	"cordon/internal/chat/screen"
)

// gutter is the width that only the interface writes in. No text can therefore pass for another kind of row.
const gutter = 2

// folded is how many rows of a call's output show until it is unfolded.
const folded = 4

// entry is a text with its gutter. For a pager it is a list of blocks: a heading, and then each line.
type entry struct {
	text        text
	ink         ink
	mark        row // the gutter of its first row
	margin      row // of the others
	wrapped     row // if set, of a row that goes on with a line
	title       string
	state       row
	spaced      bool // a blank row comes first
	folds, tail bool // it folds to its first rows, or its last
}

func newEntry(item screen.Item) *entry {
	e := &entry{text: text{source: item.Text}, title: item.Title, margin: blanks(gutter), spaced: true}
	switch item.Kind {
	case screen.Task:
		e.mark, e.ink = cells("› ", chosen), strong
	case screen.Answer:
		e.mark, e.text = cells("● ", accent), text{source: strings.TrimLeft(item.Text, "\r\n"), syntax: markdown}
	case screen.Call:
		e.margin, e.ink, e.text.syntax = cells("│ ", muted), muted, output
		e.folds, e.tail = true, item.State == screen.Running || item.State == screen.Failed
		switch item.State {
		case screen.Succeeded:
			e.mark = cells("✓ ", good)
		case screen.Failed:
			e.mark, e.state = cells("✗ ", bad), cells("failed: ", bad)
		case screen.Denied:
			e.mark, e.state = cells("⊘ ", caution), cells("denied: ", caution)
		default:
			e.mark = cells("○ ", accent)
		}
	case screen.Output:
		e.margin, e.text.syntax = cells("│ ", muted), output
		e.mark = e.margin
	case screen.Failure:
		e.mark, e.ink = cells("! ", bad), bad
	default:
		e.mark = cells("· ", alert)
	}
	return e
}

// exactEntry is for what the user is asked to approve.
func exactEntry(source string, s syntax, i ink, margin row) *entry {
	return &entry{text: text{source: source, syntax: s, exact: true}, ink: i, mark: margin, margin: margin, wrapped: cells("↪ ", muted)}
}

// layout is what decides an entry's rows.
type layout struct {
	width    int
	unfolded bool
}

func (e *entry) blocks(l layout) int {
	if e.folds && !l.unfolded {
		return 1
	}
	return 1 + len(e.text.lines())
}

func (e *entry) rows(block int, l layout) (rows []row) {
	if block > 0 {
		return e.lineRows(block-1, l.width)
	}
	if e.spaced && (e.title != "" || e.text.source != "") {
		rows = append(rows, nil)
	}
	if e.title != "" {
		const most = 3
		room := l.width - gutter
		title := join(e.state, label(e.title, plain, chunk))
		if !l.unfolded {
			title = title.clip(most*room - room/2)
		}
		lead := e.mark
		for _, r := range title.wrap(room, true) {
			rows, lead = append(rows, join(lead, r)), blanks(gutter)
		}
	}
	if e.folds && !l.unfolded {
		rows = append(rows, e.foldedRows(l.width)...)
	}
	return rows
}

func (e *entry) foldedRows(width int) (rows []row) {
	lines := e.text.lines()
	for i := 0; i < len(lines) && len(rows) <= folded+1; i++ {
		if e.tail {
			rows = append(e.lineRows(len(lines)-1-i, width), rows...)
		} else {
			rows = append(rows, e.lineRows(i, width)...)
		}
	}
	if len(rows) <= folded+1 {
		return rows
	}
	note := join(cells("┆ ", muted), label(fmt.Sprintf("ctrl+o shows all (%s)", count(lines[len(lines)-1].number, "line")), muted, width-gutter))
	if e.tail {
		return append([]row{note}, rows[len(rows)-folded:]...)
	}
	return append(rows[:folded], note)
}

func (e *entry) lineRows(i, width int) (rows []row) {
	l := e.text.lines()[i]
	s, room, colour := e.text.source[l.start:l.end], width-gutter, e.ink
	switch {
	case l.syntax == diff || l.syntax == hunk:
		colour = diffInk(s, l)
	case l.syntax == fence:
		colour = muted
	case l.fence != "":
		colour = code
	}
	switch {
	case e.text.exact:
		rows = exactCells(s, colour).wrap(room, l.syntax == prose)
	case l.syntax == markdown && !l.continued:
		rows = markdownRows(s, room)
	default:
		rows = cells(s, colour).wrap(room, l.syntax <= output)
	}
	for n, r := range rows {
		lead := e.margin
		if n == 0 && i == 0 && e.title == "" {
			lead = e.mark
		} else if e.wrapped != nil && (n > 0 || l.continued) {
			lead = e.wrapped
		}
		rows[n] = join(lead, r)
	}
	return rows
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
