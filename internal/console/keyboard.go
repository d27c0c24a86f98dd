package console

import (
	"os"
	"os/signal"
	"syscall"
	"time"

	"cordon/internal/rawio"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// keys says how the user's keys reach the box's terminal.
type keys int

const (
	// allKeys puts the user's terminal in raw mode, and the box's does the rest.
	allKeys keys = iota
	// wholeLines leaves the terminal as it is, since a program further down the pipeline may want it.
	wholeLines
	// onDemand is for a command whose stdin is something else. It gets keys only while it asks for single ones, as a pager does.
	onDemand
)

func foregroundGroup(tty *os.File) (group int, err error) {
	rawio.Use(tty, func(fd int) { group, err = unix.IoctlGetInt(fd, unix.TIOCGPGRP) })
	return group, err
}

// foreground reports whether this job may use the keyboard without being stopped.
func (c *Console) foreground() bool {
	group, err := foregroundGroup(c.keyboard)
	return err != nil || group == syscall.Getpgrp()
}

// takeKeyboard reports whether input is this step's to read.
func (c *Console) takeKeyboard() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	outer := termios(c.keyboard)
	if outer == nil || c.detached.Load() || !c.foreground() {
		return false
	}
	// Without these, another program is reading single keys or a password.
	const ordinary = unix.ICANON | unix.ECHO
	free := outer.Lflag&ordinary == ordinary
	switch {
	case c.keys == wholeLines:
		return free
	case c.keys == onDemand && !c.inner.State().SingleKeys:
		c.releaseKeyboard()
		return false
	case c.saved != nil:
		return true
	case c.keys == onDemand && !free:
		return false
	}
	rawio.Use(c.keyboard, func(fd int) {
		if c.saved = outer; c.keys == allKeys {
			_, _ = term.MakeRaw(fd)
			return
		}
		single := *outer
		single.Lflag &^= ordinary
		single.Cc[unix.VMIN], single.Cc[unix.VTIME] = 1, 0
		_ = unix.IoctlSetTermios(fd, setTermios, &single)
	})
	return true
}

// releaseKeyboard needs c.mu.
func (c *Console) releaseKeyboard() {
	if c.saved != nil {
		rawio.Use(c.keyboard, func(fd int) { _ = unix.IoctlSetTermios(fd, setTermios, c.saved) }) // it fails only if the terminal is gone
		c.saved = nil
	}
}

// suspend stops the whole box and then this process, and resumes both together.
func (c *Console) suspend(pid int, stop syscall.Signal) {
	c.signal(syscall.SIGSTOP)
	c.mu.Lock()
	c.releaseKeyboard()
	_ = syscall.Kill(pid, stop)
	time.Sleep(signalDelay)
	c.mu.Unlock()
	c.takeKeyboard()
	c.copySize()
	c.signal(syscall.SIGCONT)
}

// signalDelay lets a signal to this process take effect, whichever thread it reaches.
const signalDelay = 50 * time.Millisecond

// PassInterrupt ends this process as Ctrl-C would have ended the command outside. A shell abandons its
// script or loop only if its child dies of the signal. Where no shell's job was interrupted, it returns.
func (c *Console) PassInterrupt() {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return
	}
	defer tty.Close()
	session, _ := unix.Getsid(0)
	if group, err := foregroundGroup(tty); err != nil || group != syscall.Getpgrp() || session == os.Getpid() {
		return
	}
	target := os.Getpid()
	if c.interrupted {
		target = 0 // the key went to the box, so the rest of the job has not had the signal
	}
	signal.Reset(syscall.SIGINT)
	_ = syscall.Kill(target, syscall.SIGINT)
	time.Sleep(signalDelay)
}
