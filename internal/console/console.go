// Package console gives a step a terminal of its own that behaves like the user's.
//
// The user's terminal never enters the box, where a step could keep reading it or push input into it.
// What a step prints still reaches it, escape sequences included.
package console

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"cordon/internal/rawio"
	"cordon/sandbox"
)

// Console is a runner.Terminal for one step.
type Console struct {
	stdin, stdout, stderr *os.File // nil unless it is a terminal
	screen                *os.File // shows the box's terminal
	keyboard              *os.File
	keys                  keys
	interrupted           bool // the last key was Ctrl-C

	inner    sandbox.Terminal
	signal   func(os.Signal)
	events   chan os.Signal
	wake     [2]*os.File
	detached atomic.Bool
	relays   sync.WaitGroup

	mu        sync.Mutex
	saved     *unix.Termios
	interrupt interrupt
}

// New takes the streams that the step would have outside. One that is being captured is nil.
// A shell lives through any number of interrupts; another command is killed if it ignores them.
func New(stdin, stdout, stderr *os.File, shell bool) *Console {
	c := &Console{stdin: ifTerminal(stdin), stdout: ifTerminal(stdout), stderr: ifTerminal(stderr)}
	c.interrupt.patient = shell
	if c.stdout != nil && c.stderr != nil && !SameFile(c.stdout, c.stderr) {
		c.stderr = nil
	}
	c.screen = cmp.Or(c.stdout, c.stderr, c.stdin)
	c.keyboard, c.keys = cmp.Or(c.stdin, c.screen), wholeLines
	if c.stdin == nil {
		c.keys = onDemand
	} else if info, err := stdout.Stat(); err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		c.keys = allKeys
	}
	return c
}

// IsTerminal reports whether f, which may be nil, is a terminal.
func IsTerminal(f *os.File) bool { return termios(f) != nil }

// SameFile reports whether two streams lead to one place.
func SameFile(a, b *os.File) bool {
	first, err := a.Stat()
	second, err2 := b.Stat()
	return err == nil && err2 == nil && os.SameFile(first, second)
}

func ifTerminal(f *os.File) *os.File {
	if IsTerminal(f) {
		return f
	}
	return nil
}

func termios(f *os.File) (modes *unix.Termios) {
	rawio.Use(f, func(fd int) {
		if t, err := unix.IoctlGetTermios(fd, getTermios); err == nil {
			modes = t
		}
	})
	return modes
}

// Attach connects each stream that is a terminal to a new one in the box.
func (c *Console) Attach(box sandbox.Box, cmd *sandbox.Command, send func(os.Signal)) (err error) {
	c.signal, c.events = send, make(chan os.Signal, 4)
	if c.screen != nil {
		if err := c.open(box, cmd); err != nil {
			return err
		}
		signal.Notify(c.events, syscall.SIGWINCH)
	}
	if c.keys == allKeys {
		// Ctrl-Z went to the box, so pass it on to this job. Where no shell would resume the job, the kernel ignores it.
		cmd.Stopped = func() { c.suspend(0, syscall.SIGTSTP) }
	} else if !signal.Ignored(syscall.SIGTSTP) {
		signal.Notify(c.events, syscall.SIGTSTP)
	}
	go func() {
		for sig := range c.events {
			if sig == syscall.SIGTSTP {
				c.suspend(os.Getpid(), syscall.SIGSTOP)
			}
			if c.copySize(); sig == syscall.SIGWINCH && c.keys == onDemand {
				send(sig) // the box's terminal controls no job that it could tell
			}
		}
	}()
	return nil
}

func (c *Console) open(box sandbox.Box, cmd *sandbox.Command) (err error) {
	// Unless all keys go to the box, the user's terminal has echoed and translated already.
	options := sandbox.TerminalOptions{Passive: c.keys != allKeys}
	// In the background the modes are those of the shell's prompt, and the defaults serve better.
	if outer := termios(c.screen); outer != nil && c.keys == allKeys && c.foreground() {
		options.Modes = boxModes(outer)
	}
	if c.inner, err = box.Terminal(options); err != nil {
		return err
	}
	if c.wake[0], c.wake[1], err = os.Pipe(); err != nil {
		return errors.Join(err, c.inner.Close())
	}
	c.copySize()

	cmd.Terminal = c.inner
	if c.stdout != nil {
		cmd.Stdout = c.inner
	}
	if c.stderr != nil {
		cmd.Stderr = c.inner
	}
	if c.stdin != nil {
		cmd.Stdin = c.inner
	}
	c.takeKeyboard()
	c.relays.Go(c.relayInput)
	screen := cmd.Tapped(sandbox.ToTerminal, c.screen)
	c.relays.Go(func() { c.relayOutput(screen) })
	return nil
}

func (c *Console) copySize() {
	if c.screen == nil {
		return
	}
	rawio.Use(c.screen, func(from int) {
		if size, err := unix.IoctlGetWinsize(from, unix.TIOCGWINSZ); err == nil {
			c.inner.Resize(sandbox.Size{Rows: size.Row, Columns: size.Col, Width: size.Xpixel, Height: size.Ypixel})
		}
	})
}

// Detach shows the rest of the output and restores the user's terminal.
func (c *Console) Detach() (interrupted bool) {
	signal.Stop(c.events)
	close(c.events)
	if c.screen == nil {
		return false
	}
	c.detached.Store(true)
	_ = c.wake[1].Close()
	c.inner.Drain()
	c.relays.Wait()
	_, _ = c.wake[0].Close(), c.inner.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.releaseKeyboard()
	c.interrupted = c.interrupt.end()
	return c.interrupted
}
