package daemons

import (
	"os"
	"testing"

	"cordon/internal/testenv"
)

// Lend lets the ordinary user of testenv.RepeatAsOrdinaryUser use a daemon that only root can start.
// It returns the variable, with its value, through which Borrow finds it.
func Lend(t testing.TB, variable string, start func(testing.TB) *Daemon) string {
	if os.Geteuid() != 0 {
		return variable + "=" // there is no repeat
	}
	d := start(t)
	d.Grant(testenv.OrdinaryID)
	return variable + "=" + d.Socket
}

// Borrow returns the socket that was lent, or else that of a new daemon.
func Borrow(t testing.TB, variable string, start func(testing.TB) *Daemon) string {
	if socket := os.Getenv(variable); socket != "" {
		return socket
	}
	return start(t).Socket
}
