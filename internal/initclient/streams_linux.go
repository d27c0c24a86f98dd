package initclient

import (
	"errors"
	"io"
	"os"
	"reflect"
	"sync"

	"golang.org/x/sys/unix"

	"cordon/internal/wire"
	"cordon/sandbox"
)

// streams relays a command's input and output through pipes of its own. A host descriptor in the
// box would be a way out: /proc/self/fd reopens a file, or a shell's input, for writing.
type streams struct {
	theirs []int  // the box's ends, until they are sent
	slots  [4]int // as in wire.Start
	stops  []func() error
	// giveUp stops waiting for a reader of the output that has stalled.
	giveUp func()
	gaveUp <-chan struct{}
}

func connect(cmd sandbox.Command) (_ *streams, err error) {
	gaveUp := make(chan struct{})
	s := &streams{slots: [4]int{3: wire.NoFile}, gaveUp: gaveUp, giveUp: sync.OnceFunc(func() { close(gaveUp) })}
	if cmd.Terminal != nil {
		device, err := unix.FcntlInt(cmd.Terminal.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		if s.theirs = []int{device}; cmd.Stdin == io.Reader(cmd.Terminal) {
			s.slots[3] = 0
		}
	}
	for i, stream := range []any{cmd.Stdin, cmd.Stdout, cmd.Stderr} {
		switch s.slots[i] = len(s.theirs); {
		case stream == nil:
			s.slots[i] = wire.NoFile
		case cmd.Terminal != nil && stream == any(cmd.Terminal):
			s.slots[i] = 0
		case i == 0:
			err = s.input(cmd.Stdin)
		case i == 2 && reflect.TypeOf(stream).Comparable() && stream == any(cmd.Stdout):
			s.slots[i] = s.slots[1] // one pipe keeps their order
		default:
			err = s.output(stream.(io.Writer), cmd.Observer)
		}
		if err != nil {
			s.started()
			return nil, errors.Join(err, s.finish())
		}
	}
	return s, nil
}

// started closes this side's copies of the box's ends.
func (s *streams) started() { wire.CloseAll(s.theirs) }

// finish ends the relays once the command is gone.
func (s *streams) finish() error {
	var errs []error
	for _, stop := range s.stops {
		errs = append(errs, stop())
	}
	return errors.Join(errs...)
}

// pipe returns this side's end, which does not block a thread, and the box's. ours is 0 to read and 1 to write.
func (s *streams) pipe(ours int) (*os.File, int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, 0, err
	}
	theirs := ends[1-ours]
	s.theirs = append(s.theirs, theirs)
	// For a root caller the command has another uid, and must still be able to open /dev/stdout.
	if err := errors.Join(unix.Fchmod(theirs, 0o666), unix.SetNonblock(ends[ours], true)); err != nil {
		_ = unix.Close(ends[ours])
		return nil, 0, err
	}
	return os.NewFile(uintptr(ends[ours]), "box stream"), theirs, nil
}

const (
	smallPipe = 64 << 10
	largePipe = 1 << 20
)

// resize is a matter of speed only, so a refusal is no error.
func resize(pipe *os.File, size int) {
	control(pipe, func(fd int) { _, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, size) })
}

// unread counts the bytes that wait in a pipe, from either end.
func unread(pipe *os.File) (n int) {
	control(pipe, func(fd int) { n, _ = unix.IoctlGetInt(fd, unix.TIOCINQ) })
	return n
}

// control lends f's descriptor without making it blocking, as Fd would.
func control(f *os.File, use func(fd int)) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) })
	}
}
