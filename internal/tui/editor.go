package tui

import (
	"strings"
	"unicode"

	tea "charm.land/bubbletea/v2"
)

// longestDraft is the limit of a task for `cordon agent` too.
const longestDraft = 16 << 20

// editor is a text field. Like a pager, it lays out only what is near the cursor.
type editor struct {
	text   string
	cursor int
	top    int // an offset in the first row in sight
	width  int
	killed string
}

// span is a row of an editor. The cursor may stand at its end only if it ends a line.
type span struct {
	start, end int
	cells      row
}

func (e *editor) set(s string) { e.text, e.cursor, e.top = s, len(s), 0 }

// insert takes all of s or nothing.
func (e *editor) insert(s string) bool {
	if len(e.text)+len(s) > longestDraft {
		return false
	}
	e.text, e.cursor = e.text[:e.cursor]+s+e.text[e.cursor:], e.cursor+len(s)
	return true
}

// cut removes what lies between the cursor and an offset.
func (e *editor) cut(to int) (removed string) {
	from, to := min(e.cursor, to), max(e.cursor, to)
	removed, e.text, e.cursor = e.text[from:to], e.text[:from]+e.text[to:], from
	return removed
}

func (e *editor) kill(to int) {
	if to != e.cursor {
		e.killed = e.cut(to)
	}
}

func (e *editor) lineStart(at int) int { return strings.LastIndexByte(e.text[:at], '\n') + 1 }

func (e *editor) lineEnd(at int) int {
	rest, _, _ := strings.Cut(e.text[at:], "\n")
	return at + len(rest)
}

func (e *editor) spanAt(at int) span {
	start, lineEnd := e.lineStart(at), e.lineEnd(at)
	end := start + chunkEnd(e.text[start:lineEnd])
	for end <= at && end < lineEnd {
		start, end = end, end+chunkEnd(e.text[end:lineEnd])
	}
	all := cells(e.text[start:end], plain)
	for i := range all {
		all[i].at += start
	}
	rows := all.wrap(e.width-1, true) // the cursor needs a column
	for len(rows) > 1 && rows[1][0].at <= at {
		start, rows = rows[1][0].at, rows[1:]
	}
	if len(rows) > 1 {
		end = rows[1][0].at
	}
	return span{start, end, rows[0]}
}

func (e *editor) endsLine(s span) bool { return s.end == len(e.text) || e.text[s.end] == '\n' }

// beside returns the row below s, or above it.
func (e *editor) beside(s span, below bool) (span, bool) {
	switch {
	case !below && s.start > 0:
		return e.spanAt(s.start - 1), true
	case !below || s.end == len(e.text):
		return s, false
	case e.endsLine(s):
		return e.spanAt(s.end + 1), true
	}
	return e.spanAt(s.end), true
}

// before returns the cells that begin before an offset.
func (s span) before(at int) row {
	n := 0
	for n < len(s.cells) && s.cells[n].at < at {
		n++
	}
	return s.cells[:n]
}

// climb moves the cursor by a row, if there is one.
func (e *editor) climb(down bool) bool {
	here := e.spanAt(e.cursor)
	there, ok := e.beside(here, down)
	if !ok {
		return false
	}
	if n := there.cells.fits(here.before(e.cursor).width()); n == len(there.cells) && e.endsLine(there) {
		e.cursor = there.end
	} else {
		e.cursor = there.cells[min(n, len(there.cells)-1)].at
	}
	return true
}

func (e *editor) left() int {
	if e.cursor == 0 || e.text[e.cursor-1] == '\n' {
		return max(e.cursor-1, 0)
	}
	passed := e.spanAt(e.cursor - 1).before(e.cursor)
	return passed[len(passed)-1].at
}

func (e *editor) right() int {
	if e.cursor == len(e.text) || e.text[e.cursor] == '\n' {
		return min(e.cursor+1, len(e.text))
	}
	s := e.spanAt(e.cursor)
	if n := len(s.before(e.cursor + 1)); n < len(s.cells) {
		return s.cells[n].at
	}
	return s.end
}

func inWord(r rune) bool { return !unicode.IsSpace(r) }

func (e *editor) wordLeft() int {
	return len(strings.TrimRightFunc(strings.TrimRightFunc(e.text[:e.cursor], unicode.IsSpace), inWord))
}

func (e *editor) wordRight() int {
	return len(e.text) - len(strings.TrimLeftFunc(strings.TrimLeftFunc(e.text[e.cursor:], unicode.IsSpace), inWord))
}

func (e *editor) press(key tea.KeyPressMsg) {
	switch key.String() {
	case "left", "ctrl+b":
		e.cursor = e.left()
	case "right", "ctrl+f":
		e.cursor = e.right()
	case "up", "down":
		e.climb(key.Code == tea.KeyDown)
	case "alt+left", "ctrl+left", "alt+b":
		e.cursor = e.wordLeft()
	case "alt+right", "ctrl+right", "alt+f":
		e.cursor = e.wordRight()
	case "home", "ctrl+a":
		e.cursor = e.lineStart(e.cursor)
	case "end", "ctrl+e":
		e.cursor = e.lineEnd(e.cursor)
	case "backspace", "shift+backspace", "ctrl+h":
		e.cut(e.left())
	case "delete", "ctrl+d":
		e.cut(e.right())
	case "ctrl+w", "alt+backspace", "ctrl+backspace":
		e.kill(e.wordLeft())
	case "alt+d":
		e.kill(e.wordRight())
	case "ctrl+u":
		e.kill(e.lineStart(e.cursor))
	case "ctrl+k":
		e.kill(e.lineEnd(e.cursor))
	case "ctrl+y":
		e.insert(e.killed)
	case "ctrl+j", "shift+enter", "alt+enter":
		e.insert("\n")
	default:
		e.insert(key.Text)
	}
}

// view returns at most height rows around the cursor, the cursor's row, and the cells to its left.
func (e *editor) view(width, height int, placeholder string) (p panel) {
	e.width = width - gutter
	here := e.spanAt(e.cursor)
	spans := []span{here}
	grow := func(below bool, wanted func() bool) {
		for len(spans) < height && wanted() {
			if below {
				s, ok := e.beside(spans[len(spans)-1], true)
				if !ok {
					return
				}
				spans = append(spans, s)
			} else {
				s, _ := e.beside(spans[0], false)
				spans, p.cursorRow = append([]span{s}, spans...), p.cursorRow+1
			}
		}
	}
	grow(false, func() bool { return spans[0].start > e.top })
	grow(true, func() bool { return true })
	grow(false, func() bool { return spans[0].start > 0 })
	e.top = spans[0].start

	for i, s := range spans {
		lead := blanks(gutter)
		switch {
		case s.start == 0:
			lead = cells("› ", chosen)
		case i == 0:
			lead = cells("↑ ", muted)
		case i == len(spans)-1 && s.end < len(e.text):
			lead = cells("↓ ", muted)
		}
		p.rows = append(p.rows, join(lead, s.cells))
	}
	if e.text == "" {
		p.rows[0] = join(p.rows[0], label(placeholder, muted, e.width))
	}
	p.cursorAfter = join(blanks(gutter), here.before(e.cursor))
	return p
}

// pasted is a paste as a draft should hold it. Terminals send line breaks as carriage returns.
func pasted(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.TrimPrefix(s, "\ufeff"), "\r\n", "\n"), "\r", "\n")
}
