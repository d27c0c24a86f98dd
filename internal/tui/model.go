package tui

import (
	"context"
	"strings"
	"sync"
	"syscall"
	"time"

	"cordon/internal/chat/screen"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
)

const tooLong = "A draft holds 16 MiB, so nothing was pasted. Put the text in a file."

// tick is the pace of the spinner.
const tick = 100 * time.Millisecond

type (
	changedMsg struct{}
	tickMsg    struct{}
)

// model is the interface's state. Only the goroutine that draws touches it.
type model struct {
	ctx    context.Context
	stop   context.CancelCauseFunc
	chat   screen.Chat
	bridge *bridge
	frames func() int64 // how many have been written

	width, height int
	theme         *theme
	measure       ansi.Method // how the terminal counts columns
	transcript    transcript
	composer      composer
	status        screen.Status
	flash         string // replaces the hints until the next key
	ticking       bool

	questions []*question // the first is open
	quietAt   time.Time   // until then, the user counts as typing

	work    *work
	running sync.WaitGroup
	queued  []string // sent during work
	cycles  int      // changes of mode that wait their turn
	ended   bool
	failure error // of Start
}

func newModel(ctx context.Context, chat screen.Chat) *model {
	m := &model{chat: chat, bridge: newBridge()}
	m.ctx, m.stop = context.WithCancelCause(ctx)
	m.composer.commands = chat.Commands
	m.transcript.reset(nil)
	return m
}

func (m *model) Init() tea.Cmd {
	m.start()
	return tea.RequestBackgroundColor
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	if m.ended {
		return m, tea.Quit
	}
	switch msg := msg.(type) {
	case changedMsg:
		m.bridge.apply(m)
	case tickMsg:
		m.ticking = false
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
	case tea.BackgroundColorMsg:
		if m.theme = newTheme(light); msg.IsDark() {
			m.theme = newTheme(dark)
		}
	case tea.ModeReportMsg: // as Bubble Tea's renderer decides it
		if msg.Mode == ansi.ModeUnicodeCore && !msg.Value.IsNotRecognized() && !msg.Value.IsPermanentlyReset() {
			m.measure = ansi.GraphemeWidth
		}
	case tea.PasteStartMsg:
		m.flash = "Pasting…"
	case tea.PasteMsg:
		m.paste(pasted(msg.Content))
	case tea.KeyPressMsg:
		switch {
		case msg.String() != "ctrl+z":
			m.press(msg)
		case suspendable():
			return m, tea.Suspend
		default:
			m.flash = "There is no shell to go back to."
		}
	}
	switch {
	case m.ended:
		return m, tea.Quit
	case !m.ticking && (m.question() == nil && m.work != nil || m.question() != nil && m.typing()):
		m.ticking = true
		return m, tea.Tick(tick, func(time.Time) tea.Msg { return tickMsg{} })
	}
	return m, nil
}

func (m *model) paste(s string) {
	if q := m.question(); q != nil && !m.holds(q) {
		m.flash, q.pasted = q.paste(s), time.Now()
		return
	}
	if m.flash = ""; !m.composer.insert(s) {
		m.flash = tooLong
	}
	m.composer.suggest()
	m.typed()
}

func (m *model) press(key tea.KeyPressMsg) {
	m.flash = ""
	c, name, q := &m.composer, key.String(), m.question()
	idle := m.work == nil
	switch {
	case name == "ctrl+c" && q == nil && m.stuck():
		m.stop(&Stopped{syscall.SIGINT})
	case name == "ctrl+c" && (!idle || q != nil):
		if !idle {
			m.interrupt()
		}
		if q != nil {
			m.resolve(q, answer{})
		}
	case q != nil:
		m.pressAt(q, key)
	case name == "esc" && c.suggesting():
		c.hide()
	case name == "esc" && !idle:
		m.interrupt()
	case name == "ctrl+c" && c.text != "":
		c.killed, m.flash = c.text, "The draft is cleared. Ctrl+Y brings it back."
		c.replace("")
	case (name == "ctrl+c" || name == "ctrl+d") && idle && c.text == "":
		m.quit()
	case name == "shift+tab" && c.text == "" && (idle || m.work.cycles):
		m.cycles++
		m.next()
	case name == "enter" && c.partial():
		c.fill(false)
	case name == "enter" && strings.TrimSpace(c.text) != "":
		m.queued, m.quietAt = append(m.queued, c.take()), time.Time{}
		m.next()
	case name == "up" && c.text == "" && len(m.queued) > 0:
		m.unqueue()
	case name == "ctrl+o":
		m.transcript.unfolded = !m.transcript.unfolded
	case name == "esc", m.transcript.press(name):
	default:
		c.press(key)
		m.typed()
	}
}
