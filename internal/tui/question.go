package tui

import (
	"slices"
	"time"

	"cordon/internal/chat/screen"

	tea "charm.land/bubbletea/v2"
)

// control is an approval, a picker or a form. While it is open, it owns the keyboard.
type control interface {
	// press returns nil until the key is an answer.
	press(tea.KeyPressMsg) *answer
	// paste cannot answer. It returns why the text was not taken, or "".
	paste(string) string
	view(width, height int) panel
	hints() []hint
}

// answer is a refusal unless it says otherwise.
type answer struct {
	verdict screen.Verdict
	text    string
	given   bool
}

type question struct {
	control
	reply chan answer // has room for the one answer

	opened, pasted time.Time
	frames         int64 // how many had been written when it opened
	held           bool  // the user was typing, and keys still go to the draft
}

const (
	// typingPause is the silence after which the user is no longer taken to be typing.
	typingPause = 700 * time.Millisecond
	// thinkingPause is how long a user who has stopped in mid-draft may be about to go on.
	thinkingPause = 5 * time.Second
	// drawTime stands in for a frame when a question changes nothing on the screen.
	drawTime = 100 * time.Millisecond
	// pasteTail covers the rest of a paste that held its own end mark, which arrives as keys.
	pasteTail = 15 * time.Millisecond
)

func (m *model) question() *question {
	if len(m.questions) == 0 {
		return nil
	}
	return m.questions[0]
}

func (m *model) ask(q *question) {
	if _, ok := q.control.(*approval); !ok {
		m.unqueue() // it may have been typed ahead for this control, and must not become a task
	}
	if m.questions = append(m.questions, q); len(m.questions) == 1 {
		m.open(q)
	}
}

func (m *model) open(q *question) {
	q.opened, q.frames, m.flash = time.Now(), m.frames(), ""
	if m.composer.text != "" && time.Since(m.quietAt) < thinkingPause {
		m.typed()
	}
	q.held = m.typing()
}

// withdraw closes a question, answered or not, and opens the next.
func (m *model) withdraw(q *question) {
	if i := slices.Index(m.questions, q); i >= 0 {
		if m.questions = slices.Delete(m.questions, i, i+1); i == 0 && len(m.questions) > 0 {
			m.open(m.questions[0])
		}
	}
}

func (m *model) resolve(q *question, a answer) {
	q.reply <- a
	m.quietAt = time.Time{}
	m.withdraw(q)
}

func (m *model) typing() bool { return time.Now().Before(m.quietAt) }

func (m *model) typed() { m.quietAt = time.Now().Add(typingPause) }

// holds reports whether the keyboard has yet to pass to q.
func (m *model) holds(q *question) bool {
	q.held = q.held && m.typing()
	return q.held
}

// pressAt lets no key answer a question unless the user can have meant it for that.
func (m *model) pressAt(q *question, key tea.KeyPressMsg) {
	name := key.String()
	_, approves := q.control.(*approval)
	unseen := m.frames() == q.frames && time.Since(q.opened) < drawTime
	if q.held && (name == "pgup" || name == "pgdown" || name == "tab" && !m.composer.suggesting()) {
		q.held = false // these are no part of typing
	}
	switch {
	case name == "esc":
		m.resolve(q, answer{})
	case m.holds(q):
		m.composer.press(key)
		m.typed()
	case m.tooSmall():
	case !approves:
		if a := q.press(key); a != nil {
			m.resolve(q, *a)
		}
	case unseen || time.Since(q.pasted) < pasteTail:
		m.typed()
	default:
		switch a := q.press(key); {
		case a != nil && !m.typing():
			m.resolve(q, *a)
		case a != nil || key.Text != "" || name == "backspace": // so the a of "wait" is no Always
			m.typed()
		default:
			m.quietAt = time.Time{}
		}
	}
}
