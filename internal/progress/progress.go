// Package progress shows long work on one line of a terminal, or as an occasional line in a log.
package progress

import (
	"fmt"
	"io"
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

	mu    sync.Mutex
	stage string
	shown time.Time
	dirty bool // the terminal's line holds a status
}

// New returns a Meter that writes to out.
func New(out io.Writer, terminal bool) *Meter { return &Meter{out: out, terminal: terminal} }

// Update reports the amount done in a stage. A total of 0 is unknown.
func (m *Meter) Update(stage string, done, total int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	rate := logRate
	if m.terminal {
		rate = terminalRate
	}
	if stage == m.stage && time.Since(m.shown) < rate {
		return
	}
	line := "cordon: " + termtext.Line(stage)
	if total > 0 && (m.terminal || stage == m.stage) {
		line = fmt.Sprintf("%.*s %d%%", width-5, line, min(100, 100*done/total))
	}
	m.stage, m.shown, m.dirty = stage, time.Now(), m.terminal
	if m.terminal {
		fmt.Fprintf(m.out, "\r%.*s\x1b[K", width, line)
	} else {
		fmt.Fprintln(m.out, line)
	}
}

// Println takes the status away, and prints a line that stays.
func (m *Meter) Println(line string) {
	m.Clear()
	fmt.Fprintln(m.out, line)
}

// Clear takes the status away.
func (m *Meter) Clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dirty {
		fmt.Fprint(m.out, "\r\x1b[K")
	}
	m.dirty = false
}
