// Package rawio reaches below an os.File without taking it out of Go's poller.
package rawio

import (
	"io"
	"os"
	"syscall"
)

// Use lends f's descriptor without making it blocking, as Fd would. It does nothing if f is nil or closed.
func Use(f *os.File, do func(fd int)) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { do(int(fd)) })
	}
}

// Waiting reads at most limit bytes of what the non-blocking file f holds already, whatever its deadline.
func Waiting(f *os.File, limit int64) io.Reader { return io.LimitReader(waiting{f}, limit) }

type waiting struct{ f *os.File }

func (w waiting) Read(p []byte) (n int, err error) {
	if Use(w.f, func(fd int) { n, _ = syscall.Read(fd, p) }); n <= 0 {
		return 0, io.EOF
	}
	return n, nil
}
