package tunnel

import (
	"syscall"

	"golang.org/x/sys/unix"

	"cordon/internal/pty"
	"cordon/internal/rawio"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// terminal raises the signals that an emulated kernel's terminal does not.
type terminal struct {
	*pty.Terminal
	emulated bool
}

// adopt relays a terminal's keys as stream 0 and its screen as stream 1.
func (t *tunnel) adopt(id uint64, ends *pty.Terminal) {
	flows := t.newRelay(id)
	t.mu.Lock()
	defer t.mu.Unlock()
	inner := &terminal{ends, t.emulated}
	t.terminals[id] = inner
	go flows.input(inner)
	go func() {
		_ = flows.output(1, inner, func() {})
		flows.send(wire.Flow{Stream: 1, Kind: wire.End})
	}()
}

func (t *tunnel) control(c wire.Control) sandbox.TerminalState {
	t.mu.Lock()
	inner := t.terminals[c.Terminal]
	if c.Close {
		delete(t.terminals, c.Terminal)
	}
	t.mu.Unlock()
	switch {
	case inner == nil:
		return sandbox.TerminalState{}
	case c.Close:
		t.take(c.Terminal).finish()
		// gVisor does not do this when the terminal closes, and a session can have only one.
		rawio.Use(inner.Device, func(fd int) { _ = unix.IoctlSetInt(fd, unix.TIOCNOTTY, 0) })
		_ = inner.Close()
	case c.Drain:
		inner.Drain()
	case c.Resize != nil:
		if inner.Resize(*c.Resize); inner.emulated {
			inner.signal(unix.SIGWINCH)
		}
	}
	return inner.State()
}

func (t *terminal) Write(keys []byte) (int, error) {
	modes := t.Modes()
	if !t.emulated || modes == nil || modes.Lflag&unix.ISIG == 0 {
		return t.Terminal.Write(keys)
	}
	signals := map[byte]syscall.Signal{modes.Cc[unix.VINTR]: unix.SIGINT, modes.Cc[unix.VQUIT]: unix.SIGQUIT, modes.Cc[unix.VSUSP]: unix.SIGTSTP}
	for i, key := range keys {
		if sig := signals[key]; sig != 0 && key != 0 {
			t.signal(sig)
		} else if _, err := t.Terminal.Write(keys[i : i+1]); err != nil {
			return i, err
		}
	}
	return len(keys), nil
}

func (t *terminal) signal(sig syscall.Signal) {
	rawio.Use(t.Device, func(fd int) {
		if group, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP); err == nil && int(group) > 1 && int(group) != unix.Getpgrp() {
			_ = unix.Kill(-int(group), sig)
		}
	})
}
