package rawio

import (
	"os"

	"golang.org/x/sys/unix"
)

// Pipe returns this side's end of a new pipe, which does not block a thread, and a command's. ours is 0 to read and 1 to write.
func Pipe(ours int) (*os.File, int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, 0, err
	}
	theirs := ends[1-ours]
	// For a root caller the command has another uid, and must still be able to open /dev/stdout.
	// Only gVisor refuses, and there the uid is the same.
	_ = unix.Fchmod(theirs, 0o666)
	if err := unix.SetNonblock(ends[ours], true); err != nil {
		_, _ = unix.Close(ends[0]), unix.Close(ends[1])
		return nil, 0, err
	}
	return os.NewFile(uintptr(ends[ours]), "box stream"), theirs, nil
}

// Sizes of a pipe.
const (
	SmallPipe = 64 << 10
	LargePipe = 1 << 20
)

// Resize is a matter of speed only, so a refusal is no error.
func Resize(pipe *os.File, size int) {
	Use(pipe, func(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, size) })
}

// Unread counts the bytes that wait in a pipe, from either end.
func Unread(pipe *os.File) (n int) {
	Use(pipe, func(fd int) { n, _ = unix.IoctlGetInt(fd, unix.TIOCINQ) })
	return n
}
