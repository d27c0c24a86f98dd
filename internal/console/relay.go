package console

import (
	"errors"
	"io"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// recheck is how often a job that may not read the keyboard looks again; nothing announces `fg`.
	recheck   = 100 * time.Millisecond
	endOfFile = 4 // Ctrl-D
)

func (c *Console) relayOutput(screen io.Writer) {
	for buf := make([]byte, 32<<10); ; {
		n, err := c.inner.Read(buf)
		if err != nil {
			return
		}
		c.mu.Lock()
		c.interrupt.printed(buf[:n])
		c.mu.Unlock()
		_, _ = screen.Write(buf[:n]) // a terminal that has gone sends SIGHUP
	}
}

func (c *Console) relayInput() {
	buf := make([]byte, 4096, 4097)
	for !c.detached.Load() {
		fds := []unix.PollFd{{Fd: int32(c.wake[0].Fd()), Events: unix.POLLIN}, {Fd: int32(c.keyboard.Fd()), Events: unix.POLLIN}}
		if !c.takeKeyboard() {
			_, _ = unix.Poll(fds[:1], int(recheck.Milliseconds()))
			continue
		}
		if _, err := unix.Poll(fds, int(recheck.Milliseconds())); err != nil || fds[0].Revents != 0 || fds[1].Revents == 0 || !c.takeKeyboard() {
			continue
		}
		n, err := unix.Read(int(fds[1].Fd), buf)
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN) {
			continue
		} else if err != nil || n == 0 && fds[1].Revents&unix.POLLHUP != 0 {
			return
		}
		keys := buf[:n]
		if c.keys == allKeys {
			c.noteKeys(keys)
		} else if c.keys == wholeLines && (n == 0 || keys[n-1] != '\n') {
			keys = append(keys, endOfFile) // what ended the line on the user's terminal
		}
		if _, err := c.inner.Write(keys); err != nil {
			return
		}
	}
}

// interrupt follows a Ctrl-C that the box's terminal turns into SIGINT. A command that ignores it
// is killed, as it would be without a terminal. One that goes back to a prompt has dealt with it.
type interrupt struct {
	patient bool
	timer   *time.Timer // set while the last key was an interrupt
	prompt  bool        // the output since then ends in the middle of a line
}

const grace = 3 * time.Second

func (i *interrupt) printed(output []byte) {
	text := strings.TrimSuffix(string(output[max(0, len(output)-4):]), "^C")
	if i.timer != nil && text != "" {
		i.prompt = !strings.HasSuffix(text, "\n")
	}
}

// end reports whether the last key was an interrupt, and forgets it.
func (i *interrupt) end() bool {
	timer := i.timer
	if i.timer, i.prompt = nil, false; timer != nil {
		timer.Stop()
	}
	return timer != nil
}

func (c *Console) noteKeys(keys []byte) {
	state := c.inner.State()
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(keys) == 0 || state.Interrupt == 0 || keys[len(keys)-1] != state.Interrupt {
		c.interrupt.end()
		return
	}
	if c.interrupt.timer != nil && !c.interrupt.prompt {
		return // pressing it again must not put the end off
	}
	c.interrupt.end()
	c.interrupt.timer = time.AfterFunc(grace, func() {
		state := c.inner.State()
		c.mu.Lock()
		ignored := !c.interrupt.patient && !c.interrupt.prompt && !state.SingleKeys
		c.mu.Unlock()
		if ignored {
			c.signal(syscall.SIGKILL)
		}
	})
}
