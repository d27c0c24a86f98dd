// Package progress shows long work on one line of a terminal, or as an occasional line in a log.
package progress

import (
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"cordon/internal/termtext"
)

const (
	terminalRate = 80 * time.Millisecond
	logRate      = 5 * time.Second
	width        = 78
)

// Meter is safe for concurrent use.
type Meter struct {
	out      io.Writer
	terminal bool
	sink     func(status string)

	mu    sync.Mutex
	stage string
	shown time.Time
	dirty bool // the terminal's line holds a status

	held    bool
	waiting []string // the lines that came meanwhile
}

// New returns a Meter that writes to out.
func New(out io.Writer, terminal bool) *Meter { return &Meter{out: out, terminal: terminal} }

// Into returns a Meter that writes only the lines that stay to out, and gives sink each status, or "" for none.
func Into(out io.Writer, sink func(status string)) *Meter {
	return &Meter{out: out, terminal: true, sink: sink}
}

// Update reports the amount done in a stage. A total of 0 is unknown.
func (m *Meter) Update(stage string, done, total int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.due(stage) {
		return
	}
	line := "cordon: " + termtext.Line(stage)
	if total > 0 && (m.terminal || stage == m.stage) {
		line = fmt.Sprintf("%.*s %d%%", width-5, line, min(100, 100*done/total))
	}
	m.show(stage, line)
}

// Count reports how many of total things are done, with a bar on a terminal. The rest follows the numbers.
func (m *Meter) Count(things string, done, total int64, rest string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.due(things) || total <= 0 {
		return
	}
	const cells = 20
	bar := ""
	if filled := int(min(cells, cells*done/total)); m.terminal {
		bar = "[" + strings.Repeat("#", filled) + strings.Repeat("-", cells-filled) + "] "
	}
	m.show(things, fmt.Sprintf("cordon: %s%d/%d %s", bar, done, total, termtext.Line(things+rest)))
}

func (m *Meter) due(stage string) bool {
	rate := logRate
	if m.terminal {
		rate = terminalRate
	}
	return !m.held && (stage != m.stage || time.Since(m.shown) >= rate)
}

func (m *Meter) show(stage, line string) {
	m.stage, m.shown, m.dirty = stage, time.Now(), m.terminal
	if m.sink != nil {
		m.sink(strings.TrimPrefix(line, "cordon: "))
	} else if m.terminal {
		fmt.Fprintf(m.out, "\r%.*s\x1b[K", width, line)
	} else {
		fmt.Fprintln(m.out, line)
	}
}

// Println takes the status away, and prints a line that stays.
func (m *Meter) Println(line string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.clear(); m.held {
		m.waiting = append(m.waiting, line)
	} else {
		fmt.Fprintln(m.out, line)
	}
}

// Hold keeps other goroutines from writing over a question. Until release, statuses are dropped and lines wait.
func (m *Meter) Hold() (release func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.clear()
	m.held = true
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, line := range m.waiting {
			fmt.Fprintln(m.out, line)
		}
		m.held, m.waiting = false, nil
	}
}

// Clear takes the status away.
func (m *Meter) Clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.clear()
}

func (m *Meter) clear() {
	if m.dirty && m.sink != nil {
		m.sink("")
	} else if m.dirty {
		fmt.Fprint(m.out, "\r\x1b[K")
	}
	m.dirty = false
}
