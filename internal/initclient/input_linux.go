package initclient

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// input relays r. A shell loop that reads lines and runs a step for each shares its input with
// the step, so a file or a pipe must lose only what the command really reads.
func (s *streams) input(r io.Reader) error {
	w, theirs, err := s.pipe(1)
	if err != nil {
		return err
	}
	kind := fs.ModeIrregular
	f, _ := r.(*os.File)
	if f != nil {
		if info, err := f.Stat(); err == nil {
			kind = info.Mode().Type()
		}
	}
	switch kind {
	case 0:
		err = s.fileInput(w, theirs, f)
	case fs.ModeNamedPipe:
		err = s.pipeInput(w, f)
	default:
		go func() { _, _ = io.Copy(w, r); _ = w.Close() }()
		s.stops = append(s.stops, func() error { _ = w.Close(); return nil })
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
	s.stops = append(s.stops, func() error {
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

// exactInput is how much of a pipe is relayed without reading ahead. That costs a wake-up for each
// page, and a command that reads more than this is reading in blocks anyway.
const exactInput = 4 << 20

// pipeInput shows the command a copy of the pipe's next buffer, and consumes it once the command has.
func (s *streams) pipeInput(w, f *os.File) error {
	stop, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return err
	}
	resize(w, os.Getpagesize()) // with room for one buffer, "writable" means "read to the end"
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer w.Close()
		control(f, func(from int) { control(w, func(to int) { lend(from, to, stop) }) })
	}()
	s.stops = append(s.stops, func() error {
		_, _ = unix.Write(stop, []byte{1, 1, 1, 1, 1, 1, 1, 1})
		<-done
		return unix.Close(stop)
	})
	return nil
}

func lend(from, to, stop int) {
	buf := make([]byte, smallPipe)
	for total := 0; total < exactInput; {
		if !ready(from, unix.POLLIN, stop) {
			return
		}
		n, err := unix.Tee(from, to, len(buf), unix.SPLICE_F_NONBLOCK)
		if retry(err) && ready(to, unix.POLLOUT, stop) {
			continue
		} else if n <= 0 {
			return
		}
		more := ready(to, unix.POLLOUT, stop)
		left, _ := unix.IoctlGetInt(to, unix.TIOCINQ)
		// Another reader of the pipe may have taken these bytes; never wait for them.
		if there, _ := unix.IoctlGetInt(from, unix.TIOCINQ); min(int(n)-left, there) > 0 {
			_, _ = unix.Read(from, buf[:int(n)-left])
		}
		if total += int(n); !more || left > 0 {
			return
		}
	}
	_, _ = unix.FcntlInt(uintptr(to), unix.F_SETPIPE_SZ, largePipe)
	for ready(from, unix.POLLIN, stop) && ready(to, unix.POLLOUT, stop) {
		if n, err := unix.Splice(from, nil, to, nil, largePipe, unix.SPLICE_F_NONBLOCK); n <= 0 && !retry(err) {
			return
		}
	}
}

func retry(err error) bool { return errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) }

// ready waits for events on fd. It reports false if stop came first.
func ready(fd int, events int16, stop int) bool {
	for fds := []unix.PollFd{{Fd: int32(fd), Events: events}, {Fd: int32(stop), Events: unix.POLLIN}}; ; {
		if _, err := unix.Poll(fds, -1); !errors.Is(err, unix.EINTR) {
			return err == nil && fds[1].Revents == 0
		}
	}
}
