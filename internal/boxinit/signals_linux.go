package boxinit

import (
	"fmt"
	"reflect"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// action is the kernel's struct sigaction.
type action struct{ handler, flags, restorer, mask uintptr }

const byDefault, ignore = 0, 1

// deafen keeps a command from ending this process with a signal, as the Go runtime's handlers would.
// Default actions are not enough: the kernel spares a first process only while the signal is
// unblocked, and the runtime blocks them all whenever it forks or handles one.
func deafen() error { return handleAll(action{handler: ignore}) }

// catchAll gives each signal a handler that does nothing. A program that starts meanwhile gets the
// default actions, where an ignored signal would stay ignored. Call deafen again soon, because
// a flood of caught signals could delay the deadline.
func catchAll() error {
	var caught action
	if err := sigaction(unix.SIGURG, nil, &caught); err != nil { // for the runtime's stack and return path
		return err
	}
	caught.handler = reflect.ValueOf(func() {}).Pointer()
	return handleAll(caught)
}

func handleAll(with action) error {
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		next := with
		switch sig {
		case unix.SIGKILL, unix.SIGSTOP, unix.SIGCHLD, unix.SIGURG:
			continue
		case unix.SIGSEGV, unix.SIGBUS, unix.SIGFPE, unix.SIGILL, unix.SIGTRAP, unix.SIGSYS:
			next = action{handler: byDefault} // a real fault must be fatal, and the kernel always discards a sent one
		}
		if err := sigaction(sig, &next, nil); err != nil {
			return err
		}
	}
	return nil
}

func sigaction(sig syscall.Signal, next, previous *action) error {
	if _, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(previous)), 8, 0, 0); errno != 0 {
		return fmt.Errorf("set the action of signal %d: %w", sig, errno)
	}
	return nil
}
