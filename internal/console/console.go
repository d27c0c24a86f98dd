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
	"time"

	"golang.org/x/sys/unix"

	"cordon/sandbox"
)

// Console is a runner.Terminal for one step.
type Console struct {
	stdin, stdout, stderr *os.File // nil unless it is a terminal
	screen                *os.File // shows the box's terminal
	keyboard              *os.File
	keys                  keys
	interrupted           bool // the last key was Ctrl-C

	control, device *os.File
	signal          func(os.Signal)
	events          chan os.Signal
	wake            [2]*os.File
	detached        atomic.Bool
	relays          sync.WaitGroup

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

// use lends f's descriptor without making it blocking, as Fd would.
func use(f *os.File, do func(fd int)) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { do(int(fd)) })
	}
}

func termios(f *os.File) (modes *unix.Termios) {
	use(f, func(fd int) {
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
	if c.control, c.device, err = box.Terminal(); err != nil {
		return err
	}
	if c.wake[0], c.wake[1], err = os.Pipe(); err != nil {
		return errors.Join(err, c.control.Close(), c.device.Close())
	}
	// In the background the modes are those of the shell's prompt, and the defaults serve better.
	modes := termios(c.device)
	if outer := termios(c.screen); outer != nil && c.keys == allKeys && c.foreground() {
		modes = outer
	}
	if c.keys != allKeys && modes != nil { // the user's terminal has done all this already
		modes.Lflag &^= unix.ECHO | unix.ISIG
		modes.Oflag &^= unix.OPOST
	}
	use(c.device, func(fd int) { _ = unix.IoctlSetTermios(fd, setTermios, modes) })
	c.copySize()

	cmd.Terminal = c.device
	if c.stdout != nil {
		cmd.Stdout = c.device
	}
	if c.stderr != nil {
		cmd.Stderr = c.device
	}
	if c.stdin != nil {
		cmd.Stdin = c.device
	}
	c.takeKeyboard()
	c.relays.Go(c.relayInput)
	observer := cmd.Observer
	c.relays.Go(func() { c.relayOutput(observer) })
	return nil
}

func (c *Console) copySize() {
	if c.screen == nil {
		return
	}
	use(c.screen, func(from int) {
		if size, err := unix.IoctlGetWinsize(from, unix.TIOCGWINSZ); err == nil {
			use(c.control, func(to int) { _ = unix.IoctlSetWinsize(to, unix.TIOCSWINSZ, size) })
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
	_, _ = c.wake[1].Close(), c.device.Close()
	_ = c.control.SetDeadline(time.Now().Add(linger))
	c.relays.Wait()
	_, _ = c.wake[0].Close(), c.control.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.releaseKeyboard()
	c.interrupted = c.interrupt.end()
	return c.interrupted
}
