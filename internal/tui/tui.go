// Package tui shows a [screen.Chat] in a terminal. docs/chat.md describes its keys.
//
// It uses neither Lip Gloss nor the Bubbles that import it: inside tmux, initialising that package starts
// whatever is called tmux on PATH, which a step may have written.
package tui

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"cordon/internal/chat/screen"
	"cordon/internal/console"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	uv "github.com/charmbracelet/ultraviolet"
	"golang.org/x/sys/unix"
)

// Options name the terminal.
type Options struct {
	In, Out *os.File
	Env     []string // nil means the process's own
}

func (o Options) environment() uv.Environ {
	if o.Env == nil {
		return os.Environ()
	}
	return o.Env
}

// Stopped is the error of a chat that a signal ended. A lost terminal counts as SIGHUP.
type Stopped struct{ Signal syscall.Signal }

func (s *Stopped) Error() string { return "the chat was stopped: " + s.Signal.String() }

// Check refuses a terminal that cannot show the interface.
func Check(o Options) error {
	if !console.IsTerminal(o.In) || !console.IsTerminal(o.Out) {
		return errors.New("the chat needs a terminal for its input and output; in a script, use `cordon agent -p TASK`")
	}
	if name := o.environment().Getenv("TERM"); name == "" || name == "dumb" {
		return fmt.Errorf("the chat needs a terminal that can move its cursor, and TERM is %q; set TERM, or use `cordon agent -p TASK`", name)
	}
	return nil
}

// Run shows the chat until it quits, and restores the terminal. If a signal, the terminal or ctx ends it first,
// Run interrupts the work, waits for it, and still calls Quit, whose error it returns beside the cause.
func Run(ctx context.Context, chat screen.Chat, o Options) error {
	if err := Check(o); err != nil {
		return err
	}
	m, out := newModel(ctx, chat), &display{File: o.Out}
	m.frames = out.writes.Load
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	go func() {
		select {
		case s := <-signals:
			m.stop(&Stopped{s.(syscall.Signal)})
		case <-m.ctx.Done():
		}
	}()

	_, err := m.program(&keyboard{o.In, func() { m.stop(&Stopped{syscall.SIGHUP}) }}, out, o.environment()).Run()
	if err != nil {
		err = fmt.Errorf("use the terminal: %w", err)
	}
	m.stop(err)
	slow := time.AfterFunc(time.Second, func() { fmt.Fprintln(o.Out, "cordon: waiting to save the conversation; Ctrl-C gives that up") })
	defer slow.Stop()
	return m.finish(context.WithoutCancel(ctx), context.Cause(m.ctx), signals)
}

// program returns a program that gets the Chat's changes, and quits when the model's context ends.
func (m *model) program(in io.Reader, out io.Writer, env uv.Environ) *tea.Program {
	// Left to detect the colours, Bubble Tea too would start tmux.
	profile := max(colorprofile.Env(env), colorprofile.ASCII)
	if env.Getenv("NO_COLOR") != "" {
		profile = colorprofile.ASCII
	}
	m.theme = newTheme(guessBackground(env.Getenv("COLORFGBG")))
	program := tea.NewProgram(m, tea.WithInput(in), tea.WithOutput(out), tea.WithEnvironment(env),
		tea.WithColorProfile(profile), tea.WithoutSignalHandler())
	go func() {
		const gather = 8 * time.Millisecond // lets a stream's deltas share a frame
		for {
			select {
			case <-m.bridge.ready:
				program.Send(changedMsg{})
				time.Sleep(gather)
			case <-m.ctx.Done():
				program.Send(tea.Quit())
				return
			}
		}
	}()
	return program
}

// finish ends a chat that the user did not end. Another SIGINT or SIGTERM gives that up.
func (m *model) finish(ctx context.Context, cause error, signals <-chan os.Signal) error {
	close(m.bridge.closed)
	done := make(chan error, 1)
	go func() {
		m.running.Wait()
		m.unqueue()
		switch m.bridge.apply(m); {
		case !m.ended:
			done <- errors.Join(cause, contained(ctx, m.chat.Quit))
		case errors.Is(m.failure, context.Canceled):
			done <- cause
		default:
			done <- m.failure
		}
	}()
	for {
		select {
		case err := <-done:
			return err
		case s := <-signals:
			if s != syscall.SIGHUP { // a closing terminal sends it twice
				return errors.Join(cause, errors.New("it did not wait for the conversation to be saved"))
			}
		}
	}
}

// suspendable reports whether a shell runs this as a job. Otherwise the kernel discards the signal to stop,
// and Bubble Tea would wait for ever to be continued.
func suspendable() bool {
	session, err := unix.Getsid(0)
	return err == nil && session != syscall.Getpgrp() && !signal.Ignored(syscall.SIGTSTP)
}

// keyboard reports the end of input, which Bubble Tea would sit out.
type keyboard struct {
	*os.File
	lost func()
}

func (k *keyboard) Read(p []byte) (int, error) {
	n, err := k.File.Read(p)
	if err != nil {
		k.lost()
	}
	return n, err
}

// display counts writes, which tells whether a question can have been seen.
type display struct {
	*os.File
	writes atomic.Int64
}

func (d *display) Write(p []byte) (int, error) {
	d.writes.Add(1)
	return d.File.Write(p)
}
