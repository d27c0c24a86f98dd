package initclient

import (
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"cordon/internal/rawio"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// outlet relays one output stream.
type outlet struct {
	from  *os.File
	to    io.Writer
	pipe  *os.File    // the destination, if that is a pipe
	ended atomic.Bool // the command is gone
}

func (s *streams) output(observed, plain io.Writer) error {
	r, _, err := s.pipe(0)
	if err != nil {
		return err
	}
	o := &outlet{from: r, to: observed}
	if f, ok := plain.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
			o.pipe = f
		}
	}
	copied := make(chan error, 1)
	go o.run(copied)
	s.stops = append(s.stops, func(wire.Event) error {
		o.ended.Store(true)
		_ = r.SetReadDeadline(time.Now())
		return s.written(copied)
	})
	return nil
}

func (o *outlet) run(copied chan<- error) {
	defer func() { _ = o.from.Close() }() // after a failed write the command gets SIGPIPE, as it would outside
	err := o.relay()
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		copied <- err
		return
	}
	// A process that outlives the command may hold the pipe. Take what is there, and let it write on.
	_ = o.from.SetReadDeadline(time.Time{})
	_, err = io.CopyN(o.to, o.from, int64(rawio.Unread(o.from)))
	copied <- err
	_, _ = io.Copy(io.Discard, o.from)
}

// relay copies until the pipe or the command ends. It widens the pipe only for a command
// that fills it, because the kernel rations each user's pipe memory.
func (o *outlet) relay() error {
	for buf, total := make([]byte, rawio.SmallPipe), 0; ; {
		if total > sandbox.Observed && o.pipe != nil {
			return o.handOn()
		}
		n, err := o.from.Read(buf)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if _, err := o.to.Write(buf[:n]); err != nil {
			return err
		}
		if total += n; n == rawio.SmallPipe && len(buf) == rawio.SmallPipe {
			buf = make([]byte, rawio.LargePipe)
			rawio.Resize(o.from, rawio.LargePipe)
		}
	}
}

// handOn moves bulk output from pipe to pipe without copying it. It works in batches and outside
// Go's poller, since being woken for each of the command's writes would cost more than the copy.
func (o *outlet) handOn() (err error) {
	rawio.Resize(o.from, rawio.LargePipe)
	rawio.Resize(o.pipe, rawio.LargePipe)
	from := -1
	if rawio.Use(o.from, func(fd int) { from, err = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return err
	}
	_ = o.from.Close()
	defer func() { o.from = os.NewFile(uintptr(from), "box stream") }()
	rawio.Use(o.pipe, func(to int) {
		const idleMS = 20
		pause := unix.NsecToTimespec(int64(300 * time.Microsecond))
		for err = os.ErrDeadlineExceeded; !o.ended.Load(); _ = unix.Nanosleep(&pause, nil) {
			moved, spliceErr := unix.Splice(from, nil, to, nil, rawio.LargePipe, unix.SPLICE_F_NONBLOCK)
			if retry(spliceErr) {
				_, _ = unix.Poll([]unix.PollFd{{Fd: int32(from), Events: unix.POLLIN}}, idleMS)
				_, _ = unix.Poll([]unix.PollFd{{Fd: int32(to), Events: unix.POLLOUT}}, idleMS)
			} else if moved <= 0 {
				err = spliceErr
				return
			}
		}
	})
	return err
}
