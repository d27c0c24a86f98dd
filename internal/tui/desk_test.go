package tui

import (
	"bytes"
	"context"
	"fmt"
	"image/color"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"cordon/internal/chat/screen"
	"cordon/internal/testenv"

	tea "charm.land/bubbletea/v2"
	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/vt"
)

func TestMain(m *testing.M) { os.Exit(testenv.Seeded(m)) }

// The keys, as a terminal sends them.
const (
	enter, esc, tab, backTab, backspace = "\r", "\x1b", "\t", "\x1b[Z", "\x7f"
	up, down, right, left               = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D"
	pageUp, pageDown, home, end         = "\x1b[5~", "\x1b[6~", "\x1b[H", "\x1b[F"
	ctrlHome, ctrlEnd                   = "\x1b[1;5H", "\x1b[1;5F"
)

func ctrl(letter rune) string  { return string(letter & 0x1f) }
func paste(text string) string { return "\x1b[200~" + text + "\x1b[201~" }

var status = screen.Status{Engine: "native", Image: "sha256:0123456789abcdef" + strings.Repeat("0", 48), Network: "local-only", Mode: "suggest", Model: "ollama/qwen3"}

// script is a Chat that records its calls, and does what a test puts in its fields.
type script struct {
	screen.Screen
	start, quit func(context.Context) error
	submit      func(context.Context, string) (bool, error)

	mu    sync.Mutex
	calls []string
}

func (s *script) record(call string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, call)
}

func (s *script) recorded() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

func (s *script) Start(ctx context.Context, to screen.Screen) error {
	s.Screen = to
	if to.SetStatus(status); s.start != nil {
		return s.start(ctx)
	}
	return nil
}

func (s *script) Submit(ctx context.Context, text string) (bool, error) {
	if s.record(text); s.submit != nil {
		return s.submit(ctx, text)
	}
	return false, nil
}

func (s *script) CycleMode(context.Context) error {
	time.Sleep(time.Millisecond)
	s.record("<mode>")
	return nil
}

func (s *script) Quit(ctx context.Context) error {
	if s.record("<quit>"); s.quit != nil {
		return s.quit(ctx)
	}
	return nil
}

func (s *script) Commands() []screen.Command {
	commands := []screen.Command{
		{Name: "models", Summary: "Choose a model"},
		{Name: "mode", Summary: "Set the mode", Sub: []screen.Command{{Name: "plan", Summary: "Read only"}, {Name: "suggest", Summary: "Ask first"}}},
		{Name: "recall", Usage: "QUERY", Summary: "Search the notes"},
	}
	for i := range 20 {
		commands = append(commands, screen.Command{Name: fmt.Sprintf("extra%02d", i), Summary: "One more"})
	}
	return commands
}

// hang makes each task last until it is interrupted, or the returned channel gets its error.
func (s *script) hang() chan<- error {
	done := make(chan error)
	s.submit = func(ctx context.Context, _ string) (bool, error) {
		select {
		case err := <-done:
			return false, err
		case <-ctx.Done():
			s.record("<interrupted>")
			return false, ctx.Err()
		}
	}
	return done
}

// desk is the real program between bytes from a keyboard and a terminal emulator, on a clock that only it moves.
type desk struct {
	*script
	t        *testing.T
	ctx      context.Context
	model    *model
	program  *tea.Program
	keyboard io.Writer
	ended    atomic.Bool

	mu       sync.Mutex
	terminal *vt.Emulator
	written  bytes.Buffer
	writes   atomic.Int64
}

type setup struct {
	env        []string
	background color.Color // nil if the terminal answers nothing
	chat       *script
}

func atDesk(t *testing.T, test func(*desk)) { t.Helper(); setup{}.run(t, test) }

func (s setup) run(t *testing.T, test func(*desk)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		in, keyboard := io.Pipe()
		d := &desk{script: s.chat, t: t, ctx: ctx, keyboard: keyboard, terminal: vt.NewEmulator(80, 24)}
		if d.script == nil {
			d.script = new(script)
		}
		replies := io.Discard
		if s.background != nil {
			d.terminal.SetBackgroundColor(s.background)
			replies = keyboard
		}
		go func() { _, _ = io.Copy(replies, d.terminal) }()
		d.model = newModel(ctx, d.script)
		d.model.frames = d.writes.Load
		d.program = d.model.program(in, d, append([]string{"TERM=xterm-256color"}, s.env...))
		go func() {
			if _, err := d.program.Run(); err != nil {
				t.Error(err)
			}
			d.ended.Store(true)
		}()
		defer func() {
			stop()
			d.pause()
			_, _ = keyboard.Close(), d.terminal.InputPipe().(io.Closer).Close()
			d.pause()
		}()
		d.settle()
		d.resize(80, 24)
		test(d)
	})
}

func (d *desk) Write(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.writes.Add(1)
	d.written.Write(p)
	_, err := d.terminal.Write(bytes.ReplaceAll(p, []byte("\n"), []byte("\r\n"))) // as for input that is no terminal
	return len(p), err
}

// settle lasts as long as a quick typist takes between keys.
func (d *desk) settle() { time.Sleep(140 * time.Millisecond); synctest.Wait() }

// pause is long enough to count as one.
func (d *desk) pause() { time.Sleep(time.Second); synctest.Wait() }

func (d *desk) press(keys ...string) {
	for _, key := range keys {
		_, _ = io.WriteString(d.keyboard, key)
		d.settle()
	}
}

func (d *desk) resize(width, height int) {
	d.mu.Lock()
	d.terminal.Resize(width, height)
	d.mu.Unlock()
	d.program.Send(tea.WindowSizeMsg{Width: width, Height: height})
	d.settle()
}

func (d *desk) text() string {
	d.settle()
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.terminal.String() + "\n"
}

// sees expects each text on the screen, or with a leading ! its absence.
func (d *desk) sees(texts ...string) {
	d.t.Helper()
	shown := d.text()
	for _, text := range texts {
		if text, absent := strings.CutPrefix(text, "!"); strings.Contains(shown, text) == absent {
			d.t.Fatalf("%q is shown: %v\n%s", text, absent, shown)
		}
	}
}

// called expects exactly these calls of the Chat, and answers to its questions, so far.
func (d *desk) called(want ...string) {
	d.t.Helper()
	if got := d.recorded(); !slices.Equal(got, want) {
		d.t.Fatalf("the chat got %.200q, want %.200q\n%s", got, want, d.text())
	}
}

// styleOf is the style in which a text begins.
func (d *desk) styleOf(text string) uv.Style {
	d.t.Helper()
	d.sees(text)
	before, _, _ := strings.Cut(d.text(), text)
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.terminal.CellAt(cells(before[strings.LastIndexByte(before, '\n')+1:], plain).width(), strings.Count(before, "\n")).Style
}

func (d *desk) approve(a screen.Approval) {
	go func() {
		if verdict, err := d.Approve(d.ctx, a); err == nil {
			d.record([]string{"<reject>", "<once>", "<always>"}[verdict])
		}
	}()
	d.settle()
}

func (d *desk) pick(p screen.Picker) {
	go func() {
		if value, chosen, err := d.Pick(d.ctx, p); err == nil {
			d.record(fmt.Sprintf("<picked %s %v>", value, chosen))
		}
	}()
	d.settle()
}

func (d *desk) compose(f screen.Form) {
	go func() {
		if text, sent, err := d.Compose(d.ctx, f); err == nil {
			d.record(fmt.Sprintf("<form %s %v>", text, sent))
		}
	}()
	d.settle()
}

// draft types a text, and leaves it for long enough that it is plainly not being typed.
func (d *desk) draft(text string) { d.press(text); time.Sleep(10 * time.Second) }

func numbered(format string, n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, format+"\n", i+1)
	}
	return b.String()
}
