package initclient

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"cordon/internal/rawio"
	"cordon/internal/wire"

	"golang.org/x/sys/unix"
)

// input relays r. A shell loop that reads lines and runs a step for each shares its input with
// the step, so a file or a pipe must lose only what the command really reads.
func (s *streams) input(r io.Reader) error {
	w, theirs, err := s.pipe(1)
	if err != nil {
		return err
	}
	switch f, kind := inputKind(r); kind {
	case 0:
		err = s.fileInput(w, theirs, f)
	case fs.ModeNamedPipe:
		err = s.pipeInput(w, f)
	default:
		go func() { _, _ = io.Copy(w, r); _ = w.Close() }()
		s.stops = append(s.stops, func(wire.Event) error { _ = w.Close(); return nil })
	}
	if err != nil {
		_ = w.Close()
	}
	return err
}

// fileInput reads ahead, and afterwards moves the file's offset back to where the command stopped.
func (s *streams) fileInput(w *os.File, theirs int, f *os.File) error {
	start, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	gauge, err := unix.FcntlInt(uintptr(theirs), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	var sent int64
	copied := make(chan error, 1)
	go func() {
		var err error
		sent, err = io.Copy(struct{ io.Writer }{w}, struct{ io.Reader }{f})
		_ = w.Close()
		copied <- err
	}()
	s.stops = append(s.stops, func(wire.Event) error {
		defer unix.Close(gauge)
		_ = w.SetWriteDeadline(time.Now())
		if err := <-copied; err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return fmt.Errorf("read the command's input: %w", err)
		}
		left, _ := unix.IoctlGetInt(gauge, unix.TIOCINQ)
		_, err := f.Seek(start+max(0, sent-int64(left)), io.SeekStart)
		return err
	})
	return nil
}

// pipeInput shows the command a copy of the pipe's next buffer, and consumes it once the command has.
func (s *streams) pipeInput(w, f *os.File) error {
	stop, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return err
	}
	rawio.Resize(w, os.Getpagesize()) // with room for one buffer, "writable" means "read to the end"
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer w.Close()
		rawio.Use(f, func(from int) { rawio.Use(w, func(to int) { lend(from, to, stop) }) })
	}()
	s.stops = append(s.stops, func(wire.Event) error {
		wake(stop)
		<-done
		return unix.Close(stop)
	})
	return nil
}

func lend(from, to, stop int) {
	for total := 0; total < exactInput; {
		if !ready(from, unix.POLLIN, stop) {
			return
		}
		n, err := unix.Tee(from, to, rawio.SmallPipe, unix.SPLICE_F_NONBLOCK)
		if retry(err) && ready(to, unix.POLLOUT, stop) {
			continue
		} else if n <= 0 {
			return
		}
		more := ready(to, unix.POLLOUT, stop)
		left, _ := unix.IoctlGetInt(to, unix.TIOCINQ)
		consume(from, int(n)-left)
		if total += int(n); !more || left > 0 {
			return
		}
	}
	_, _ = unix.FcntlInt(uintptr(to), unix.F_SETPIPE_SZ, rawio.LargePipe)
	for ready(from, unix.POLLIN, stop) && ready(to, unix.POLLOUT, stop) {
		if n, err := unix.Splice(from, nil, to, nil, rawio.LargePipe, unix.SPLICE_F_NONBLOCK); n <= 0 && !retry(err) {
			return
		}
	}
}

// consume drops n bytes from a pipe. Another reader may have taken them, so it never waits.
func consume(pipe, n int) {
	if there, _ := unix.IoctlGetInt(pipe, unix.TIOCINQ); min(n, there) > 0 {
		_, _ = unix.Read(pipe, make([]byte, n))
	}
}

func wake(eventfd int) { _, _ = unix.Write(eventfd, []byte{1, 1, 1, 1, 1, 1, 1, 1}) }

func retry(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) }

// ready waits for events on fd. It reports false if stop came first.
func ready(fd int, events int16, stop int) bool {
	for fds := []unix.PollFd{{Fd: int32(fd), Events: events}, {Fd: int32(stop), Events: unix.POLLIN}}; ; {
		if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
			return err == nil && fds[1].Revents == 0
		}
	}
}
