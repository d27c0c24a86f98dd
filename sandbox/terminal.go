package sandbox

import "io"

// Terminal is the user's side of a pseudo-terminal in a box: Read gets what is printed, and Write types.
// Once the box has ended, Resize and Drain do nothing and State is zero.
type Terminal interface {
	io.ReadWriteCloser
	Resize(size Size)
	State() TerminalState
	// Drain is for when the commands have ended. Write then fails, and so does Read after what is left.
	Drain()
}

// TerminalOptions are the modes that a terminal starts with.
type TerminalOptions struct {
	Modes   *Modes // nil for the kernel's defaults
	Passive bool   // no echo, no signals from keys, and no translation of output
}

// Modes is Linux's termios.
type Modes struct {
	Input, Output, Control, Local uint32
	Keys                          [19]byte
}

// Size is a terminal's, in characters and in pixels.
type Size struct{ Rows, Columns, Width, Height uint16 }

// TerminalState is how the program on a terminal wants its keys.
type TerminalState struct {
	SingleKeys bool // it does not wait for whole lines
	Interrupt  byte // the key that raises SIGINT, or 0 if none does
}
