package tui

import (
	"cmp"
	"strings"

	"cordon/internal/chat/screen"

	"github.com/dustin/go-humanize"
)

// statusRows shortens its fields, and then takes more rows, but leaves none out.
func statusRows(s screen.Status, width int) []row {
	if s.Engine == "" && s.Mode == "" { // the Chat has not started
		return []row{nil}
	}
	mode := accent
	if s.Mode == "full-auto" {
		mode = alert
	}
	algorithm, digest, _ := strings.Cut(s.Image, ":")
	if digest == "" {
		algorithm, digest = "", s.Image
	}
	var best []row
	for _, style := range []struct {
		digits       int
		image, net   string
		mode, spacer string
	}{{12, algorithm + ":", "network ", " mode", " · "}, {12, "", "net ", "", " · "}, {8, "", "", "", " "}} {
		image := "no image"
		if digest != "" {
			image = strings.TrimPrefix(style.image, ":") + digest[:min(len(digest), style.digits)]
		}
		fields := []row{
			label(s.Mode+style.mode, mode, width), label(s.Engine, muted, width),
			label(image, muted, width), label(style.net+s.Network, muted, width),
		}
		if s.Unsaved {
			fields = append(fields, cells("not saved", bad))
		}
		if s.Stage != "" {
			fields = append(fields, label("stage "+s.Stage, caution, width))
		}
		if rows := flow(fields, cells(style.spacer, muted), width); best == nil || len(rows) < len(best) {
			best = rows
		}
	}
	return best
}

func flow(fields []row, spacer row, width int) (rows []row) {
	for _, field := range fields {
		if n := len(rows) - 1; n >= 0 && rows[n].width()+spacer.width()+field.width() <= width {
			rows[n] = join(rows[n], spacer, field)
		} else {
			rows = append(rows, field)
		}
	}
	return rows
}

func tokens(n int64) string {
	return strings.ReplaceAll(humanize.SIWithDigits(float64(n), 1, ""), " ", "") + " tokens"
}

// hint names a key. The most needed come first, since a narrow window drops the last.
type hint struct{ key, does string }

func (m *model) hintRow() row {
	q := m.question()
	var waiting string
	if q != nil && m.holds(q) {
		waiting = "Keys still go to your draft. Pause, then answer."
	} else if q != nil && m.typing() {
		if _, approves := q.control.(*approval); approves {
			waiting = "Typing does not answer. Pause, then choose."
		}
	}
	if message := cmp.Or(m.flash, waiting); message != "" {
		return cells(message, caution)
	}
	var fields []row
	for _, h := range m.hints() {
		fields = append(fields, join(cells(h.key+" ", plain), label(h.does, muted, m.width)))
	}
	return flow(fields, blanks(2), m.width)[0]
}

func (m *model) hints() []hint {
	switch c := &m.composer; {
	case m.question() != nil:
		return m.question().hints()
	case m.stuck():
		return []hint{{"ctrl+c", "leave the chat"}}
	case c.partial():
		return []hint{{"tab/enter", "fill"}, {"esc", "hide"}, {"↑↓", "move"}}
	case c.suggesting():
		return []hint{{"enter", "run"}, {"esc", "hide"}, {"tab", "fill"}, {"↑↓", "move"}}
	case m.work != nil && c.text != "":
		return []hint{{"esc", "interrupt"}, {"enter", "queue"}, {"ctrl+j", "new line"}}
	case len(m.queued) > 0:
		return []hint{{"esc", "interrupt"}, {"↑", "edit what is queued"}}
	case m.work != nil:
		return []hint{{"esc", "interrupt"}, {"pgup", "scroll"}}
	case c.text != "":
		return []hint{{"enter", "send"}, {"ctrl+j", "new line"}, {"ctrl+c", "clear"}}
	}
	return []hint{{"/", "commands"}, {"shift+tab", "mode"}, {"ctrl+d", "quit"}, {"↑", "history"}, {"pgup", "scroll"}}
}
