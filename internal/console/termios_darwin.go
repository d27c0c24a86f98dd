package console

import (
	"golang.org/x/sys/unix"

	"cordon/sandbox"
)

const (
	getTermios      = unix.TIOCGETA
	setTermios      = unix.TIOCSETA
	setTermiosFlush = unix.TIOCSETAF
)

// boxModes leaves a box with its defaults, since the flags of macOS are not those of Linux.
func boxModes(*unix.Termios) *sandbox.Modes { return nil }
