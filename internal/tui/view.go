package tui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
)

const (
	leastWidth  = 20
	leastHeight = 6
	draftRows   = 8
)

// panel is a part of the frame. The cursor is in it if cursorAfter is set.
type panel struct {
	rows        []row
	cursorRow   int
	cursorAfter row
}

func stack(panels ...panel) (all panel) {
	for _, p := range panels {
		if p.cursorAfter != nil {
			all.cursorRow, all.cursorAfter = len(all.rows)+p.cursorRow, p.cursorAfter
		}
		all.rows = append(all.rows, p.rows...)
	}
	return all
}

// more says that a question goes on below what is in sight.
const more = "↓ more"

// rule names the control below it. Of a note that does not fit, it keeps the part before a comma.
func rule(width int, title string, i ink, note string) row {
	dashes := func(n int) row { return cells(strings.Repeat("─", max(n, 0)), muted) }
	left := join(dashes(1), blanks(1), label(title, i, width-3), blanks(1))
	short, _, _ := strings.Cut(note, ",")
	colour := muted
	if short == more {
		colour = alert
	}
	for _, s := range []string{note, short} {
		if right := join(blanks(1), label(s, colour, chunk), blanks(1)); s != "" && left.width()+right.width() <= width {
			gap := width - left.width() - right.width()
			return join(left, dashes(gap-1), right, dashes(min(gap, 1)))
		}
	}
	return join(left, dashes(width-left.width()))
}

// widest returns the first row that fits, or else the last.
func widest(width int, rows ...row) row {
	if i := slices.IndexFunc(rows, func(r row) bool { return r.width() <= width }); i >= 0 {
		return rows[i]
	}
	return rows[len(rows)-1]
}

func (m *model) tooSmall() bool { return m.width < leastWidth || m.height < leastHeight }

func (m *model) View() tea.View {
	frame := m.frame()
	lines := make([]string, len(frame.rows))
	for i, r := range frame.rows {
		lines[i] = m.theme.paint(r.clip(m.width))
	}
	view := tea.NewView(strings.Join(lines, "\n"))
	view.AltScreen = true
	if frame.cursorAfter != nil {
		view.Cursor = tea.NewCursor(m.measure.StringWidth(m.theme.paint(frame.cursorAfter)), frame.cursorRow)
	}
	return view
}

// frame gives the height first to the control in focus, then to the status, the hints and the transcript.
func (m *model) frame() panel {
	if m.tooSmall() {
		rows := cells("The window is too small.", caution).wrap(m.width, true)
		return panel{rows: rows[:min(len(rows), m.height)]}
	}
	const leastControl, roomy = 3, 16
	foot := statusRows(m.status, m.width)
	foot = foot[:min(len(foot), m.height-leastControl)]
	if m.height-len(foot) > leastControl {
		foot = append(foot, m.hintRow())
	}
	if m.height >= roomy {
		foot = slices.Insert(foot, 0, cells(strings.Repeat("─", m.width), muted))
	}
	room := m.height - len(foot)

	var dock panel
	if q := m.question(); q != nil {
		dock = m.questionPanel(q, room)
	} else {
		dock = m.composerPanel(room)
	}
	room -= len(dock.rows)

	var notes []row
	if room > 1 {
		notes = m.notes(room / 2)
	}
	rows, _ := m.transcript.view(m.width, room-len(notes))
	if !m.transcript.atEnd && len(notes) > 0 {
		notes[0] = widest(m.width, cells("↓ more below: pgdn, or ctrl+end for the latest", caution), cells("↓ more below", caution))
	}
	rows = slices.Concat(rows, make([]row, room-len(rows)-len(notes)), notes)
	return stack(panel{rows: rows}, dock, panel{rows: foot})
}

// notes are the rows between the transcript and the dock: a gap, the work, and what waits for it.
func (m *model) notes(most int) []row {
	rows := []row{nil}
	if m.question() == nil && (m.work != nil || m.status.Activity != "") {
		rows = append(rows, m.activity())
	}
	for _, text := range m.queued {
		rows = append(rows, join(cells("» Queued: ", accent), label(text, muted, m.width)))
	}
	if len(rows) > most && len(rows) > 1 {
		rows = rows[1:]
	}
	return rows[:min(len(rows), most)]
}

func (m *model) activity() row {
	if m.work == nil {
		return join(cells("⠿ ", muted), label(m.status.Activity, muted, m.width))
	}
	spinner, elapsed := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"), time.Since(m.work.began)
	doing := cmp.Or(m.status.Activity, "Working")
	if !m.work.interrupted.IsZero() {
		doing = "Interrupting"
	}
	var clock row
	if elapsed >= time.Second {
		clock = cells("  "+elapsed.Truncate(time.Second).String(), muted)
	}
	return join(cells(string(spinner[int(elapsed/tick)%len(spinner)])+" ", accent), label(doing, plain, m.width-gutter-clock.width()), clock)
}

func (m *model) questionPanel(q *question, room int) panel {
	const context = 4 // rows of the transcript that stay in sight, if the window is tall
	if room > 5*context {
		room -= context
	}
	if m.composer.text == "" || room < 6 {
		return q.view(m.width, room)
	}
	draft := m.composer.view(m.width, 1, "")
	if draft.rows[0] = join(blanks(gutter), draft.rows[0][gutter:]); !m.holds(q) {
		draft.cursorAfter = nil
	}
	return stack(q.view(m.width, room-2), panel{rows: []row{rule(m.width, "Draft, kept", muted, "")}}, draft)
}

func (m *model) composerPanel(room int) panel {
	c := &m.composer
	field := c.view(m.width, max(min(room/2, draftRows), 1), "Describe a task, or type / for commands")
	title, note := "Message", m.status.Model
	if m.status.Tokens > 0 {
		note = strings.TrimPrefix(note+", "+tokens(m.status.Tokens), ", ")
	}
	if c.usage != "" {
		note = c.usage
	}
	if field.rows[0][0].text == "↑" || field.rows[len(field.rows)-1][0].text == "↓" {
		note = fmt.Sprintf("line %d/%d", strings.Count(c.text[:c.cursor], "\n")+1, strings.Count(c.text, "\n")+1)
	}
	var suggestions []row
	if c.suggesting() {
		title, note = "Commands", c.suggestions.position()
		suggestions = c.suggestions.view(m.width, max(min(room-1-len(field.rows), room/2, draftRows), 1))
		if room-len(field.rows)-len(suggestions) > 2 {
			suggestions = append(suggestions, nil)
		}
	}
	return stack(panel{rows: append([]row{rule(m.width, title, chosen, note)}, suggestions...)}, field)
}
