package initclient

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"cordon/internal/pty"
	"cordon/internal/rawio"
	"cordon/internal/wire"
	"cordon/sandbox"
)

type socket struct {
	wire.Conn[wire.Request, wire.Event]
}

// Socket is a Link over the blocking Unix socket fd, which it takes ownership of.
func Socket(fd int) Link { return &socket{wire.Conn[wire.Request, wire.Event]{FD: fd}} }

// streams relays a command's input and output through pipes of its own. A host descriptor in the
// box would be a way out: /proc/self/fd reopens a file, or a shell's input, for writing.
type streams struct {
	*relays
	theirs []int // the box's ends, until they are sent
}

func (*socket) start(b *box, cmd sandbox.Command, start *wire.Start) (*call, *relays, error) {
	s := &streams{relays: newRelays()}
	defer func() { wire.CloseAll(s.theirs) }()
	numbers := map[int]int{wire.NoFile: wire.NoFile}
	for i, stream := range start.Streams {
		if _, made := numbers[stream]; !made {
			numbers[stream] = len(s.theirs)
			if err := s.connect(cmd, stream); err != nil {
				return nil, nil, errors.Join(err, s.finish(wire.Event{}))
			}
		}
		start.Streams[i] = numbers[stream]
	}
	return b.call(wire.Request{Start: start}, s.theirs...), s.relays, nil
}

func (s *streams) connect(cmd sandbox.Command, stream int) error {
	if stream == 0 {
		return s.input(cmd.Stdin)
	} else if stream != wire.OnTerminal {
		return s.output(destination(cmd, stream))
	}
	terminal, ok := cmd.Terminal.(*pty.Terminal)
	if !ok {
		return errForeignTerminal
	}
	device, err := unix.FcntlInt(terminal.Device.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		s.theirs = append(s.theirs, device)
	}
	return err
}

func (s *streams) pipe(ours int) (*os.File, int, error) {
	pipe, theirs, err := rawio.Pipe(ours)
	if err == nil {
		s.theirs = append(s.theirs, theirs)
	}
	return pipe, theirs, err
}

func (*socket) terminal(b *box, options sandbox.TerminalOptions) (sandbox.Terminal, error) {
	r, err := b.await(b.call(wire.Request{Terminal: &options}))
	if err != nil {
		return nil, err
	}
	return pty.Adopt(r.fds), nil
}
