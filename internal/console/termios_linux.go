package console

import (
	"golang.org/x/sys/unix"

	"cordon/sandbox"
)

const (
	getTermios      = unix.TCGETS
	setTermios      = unix.TCSETS
	setTermiosFlush = unix.TCSETSF
)

func boxModes(t *unix.Termios) *sandbox.Modes {
	return &sandbox.Modes{Input: t.Iflag, Output: t.Oflag, Control: t.Cflag, Local: t.Lflag, Keys: t.Cc}
}
