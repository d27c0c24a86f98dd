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

	opened time.Time
	frames int64 // how many had been written when it opened
	held   bool  // the user was typing, and keys still go to the draft
}

const (
	// typingPause is the silence after which the user is no longer taken to be typing.
	typingPause = 700 * time.Millisecond
	// burst is the time within which a frame is drawn, or the rest of a broken paste arrives.
	burst = 100 * time.Millisecond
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
	q.opened, q.frames, m.flash = m.now(), m.frames(), ""
	if m.composer.text != "" { // the user may only have stopped to think
		m.wait(typingPause)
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

func (m *model) typing() bool { return m.now().Before(m.quietAt) }

func (m *model) wait(d time.Duration) {
	if at := m.now().Add(d); at.After(m.quietAt) {
		m.quietAt = at
	}
}

// holds reports whether the keyboard has yet to pass to q.
func (m *model) holds(q *question) bool {
	q.held = q.held && m.typing()
	return q.held
}

// pressAt lets no key answer a question unless the user can have meant it for that.
func (m *model) pressAt(q *question, key tea.KeyPressMsg) {
	name := key.String()
	_, approves := q.control.(*approval)
	switch {
	case name == "esc":
		m.resolve(q, answer{})
		return
	case m.tooSmall():
		return
	case slices.Contains([]string{"tab", "shift+tab", "pgup", "pgdown", "up", "down"}, name): // no part of typing
		q.held, m.quietAt = false, time.Time{}
	case m.holds(q):
		m.composer.press(key)
		m.wait(typingPause)
		return
	case approves && m.frames() == q.frames && m.now().Sub(q.opened) < burst: // it is not on the screen yet
		m.wait(typingPause)
		return
	}
	a := q.press(key)
	switch {
	case approves && (a == nil && key.Text != "" || a != nil && m.typing()): // the a of "wait" is no Always
		m.wait(typingPause)
	case a != nil:
		m.resolve(q, *a)
	}
}
