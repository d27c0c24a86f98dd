package pty

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"cordon/internal/rawio"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// Open returns the controlling end and the device of a new pseudo-terminal.
func Open(options sandbox.TerminalOptions) ([]int, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	control, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	var device int
	number, err := unix.IoctlGetUint32(control, unix.TIOCGPTN)
	if err = errors.Join(err, unix.IoctlSetPointerInt(control, unix.TIOCSPTLCK, 0), setModes(control, options)); err == nil {
		device, err = unix.Open(fmt.Sprint("/dev/pts/", number), flags, 0)
	}
	if err != nil {
		_ = unix.Close(control)
		return nil, err
	}
	return []int{control, device}, nil
}

func setModes(control int, options sandbox.TerminalOptions) error {
	t, err := unix.IoctlGetTermios(control, unix.TCGETS)
	if err != nil {
		return err
	}
	if m := options.Modes; m != nil {
		t.Iflag, t.Oflag, t.Cflag, t.Lflag, t.Cc = m.Input, m.Output, m.Control, m.Local, m.Keys
	}
	if options.Passive {
		t.Lflag &^= unix.ECHO | unix.ISIG
		t.Oflag &^= unix.OPOST
	}
	return unix.IoctlSetTermios(control, unix.TCSETS, t)
}

// Terminal is a sandbox.Terminal over the two ends that Open returned.
type Terminal struct {
	Control, Device *os.File

	draining atomic.Bool
	rest     io.Reader
}

// Adopt takes ownership of ends.
func Adopt(ends []int) *Terminal {
	t := &Terminal{Control: os.NewFile(uintptr(ends[0]), "box terminal"), Device: os.NewFile(uintptr(ends[1]), "box terminal device")}
	t.rest = rawio.Waiting(t.Control, wire.MaxRest)
	return t
}

func (t *Terminal) Read(p []byte) (int, error) {
	n, err := t.Control.Read(p)
	if err != nil && t.draining.Load() {
		return t.rest.Read(p)
	}
	return n, err
}

func (t *Terminal) Write(p []byte) (int, error) { return t.Control.Write(p) }

// Resize sets the size. That fails only if the terminal is gone.
func (t *Terminal) Resize(size sandbox.Size) {
	rawio.Use(t.Control, func(fd int) {
		_ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns, Xpixel: size.Width, Ypixel: size.Height})
	})
}

// Modes returns nil if the terminal is gone.
func (t *Terminal) Modes() (modes *unix.Termios) {
	rawio.Use(t.Control, func(fd int) {
		if got, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil {
			modes = got
		}
	})
	return modes
}

// State is how the program wants its keys.
func (t *Terminal) State() (state sandbox.TerminalState) {
	if modes := t.Modes(); modes != nil {
		if state.SingleKeys = modes.Lflag&unix.ICANON == 0; modes.Lflag&unix.ISIG != 0 {
			state.Interrupt = modes.Cc[unix.VINTR]
		}
	}
	return state
}

// Drain does not wait for a process that outlives the command.
func (t *Terminal) Drain() {
	t.draining.Store(true)
	_ = t.Control.SetDeadline(time.Now())
}

// Close closes both ends.
func (t *Terminal) Close() error { return errors.Join(t.Control.Close(), t.Device.Close()) }
