package tunnel

import (
	"errors"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"cordon/internal/pty"
	"cordon/internal/wire"
	"cordon/sandbox"
)

type tunnel struct {
	owner      *wire.Stream[wire.Event, wire.Request]
	supervisor *wire.Conn[wire.Request, wire.Event]
	emulated   bool
	ending     sync.WaitGroup

	mu        sync.Mutex
	relays    map[uint64]*relay // by command or terminal
	terminals map[uint64]*terminal
}

// Open starts relaying between stdin and stdout and the socket that it returns.
// Call flush when the supervisor has ended, so that its last words arrive.
func Open() (socket int, flush func(), err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, nil, err
	}
	// The runtime would exit at a broken descriptor 1, with the guard's work undone.
	out, err := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return -1, nil, err
	}
	t := &tunnel{
		owner: &wire.Stream[wire.Event, wire.Request]{ReadWriteCloser: struct {
			io.Reader
			io.WriteCloser
		}{os.Stdin, os.NewFile(uintptr(out), "owner")}},
		supervisor: &wire.Conn[wire.Request, wire.Event]{FD: pair[0]},
		relays:     map[uint64]*relay{}, terminals: map[uint64]*terminal{},
	}
	go t.requests()
	t.ending.Go(t.events)
	return pair[1], func() { _ = unix.Close(pair[1]); t.ending.Wait() }, nil
}

// send ignores a failure: requests sees the same broken connection.
func (t *tunnel) send(event wire.Event) { _ = t.owner.Send(event) }

func (t *tunnel) requests() {
	defer func() { _ = unix.Shutdown(t.supervisor.FD, unix.SHUT_WR) }() // as if the owner had died
	for {
		r, err := t.owner.Receive()
		if err != nil {
			return
		}
		t.mu.Lock()
		if r.Setup != nil {
			t.emulated = r.Setup.Enforcement.Sandbox == sandbox.GVisor
		}
		flows := t.relays[r.ID]
		t.mu.Unlock()
		switch {
		case r.Flow != nil:
			if flows != nil {
				flows.receive(*r.Flow)
			}
		case r.Control != nil:
			t.send(wire.Event{ID: r.ID, State: t.control(*r.Control)})
		case r.Start != nil:
			if err := t.start(r); err != nil {
				t.send(wire.Event{ID: r.ID, Err: "connect the command's streams: " + err.Error()})
			}
		default:
			_ = t.supervisor.Send(r) // it fails only if the box has ended
		}
	}
}

func (t *tunnel) start(r wire.Request) error {
	flows := t.newRelay(r.ID)
	var fds []int
	defer func() { wire.CloseAll(fds) }()
	numbers := map[int]int{wire.NoFile: wire.NoFile}
	for i, stream := range r.Start.Streams {
		if _, made := numbers[stream]; !made {
			fd, err := t.connect(flows, stream, r.Start.Terminal)
			if err != nil {
				t.take(r.ID).finish()
				return err
			}
			numbers[stream], fds = len(fds), append(fds, fd)
		}
		r.Start.Streams[i] = numbers[stream]
	}
	return t.supervisor.Send(r, fds...)
}

func (t *tunnel) connect(flows *relay, stream int, terminal uint64) (int, error) {
	if stream == 0 {
		return flows.inputPipe()
	} else if stream != wire.OnTerminal {
		return flows.outputPipe(stream)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.terminals[terminal] == nil {
		return -1, errors.New("the terminal is closed")
	}
	return unix.FcntlInt(t.terminals[terminal].Device.Fd(), unix.F_DUPFD_CLOEXEC, 0)
}

func (t *tunnel) events() {
	for {
		event, fds, err := t.supervisor.Receive()
		if err != nil {
			return
		}
		if len(fds) == 2 {
			t.adopt(event.ID, pty.Adopt(fds))
		} else if !event.Stopped {
			if flows := t.take(event.ID); flows != nil {
				t.ending.Go(func() { // a result comes after the output
					event.Taken = flows.finish()
					t.send(event)
				})
				continue
			}
		}
		t.send(event)
	}
}

func (t *tunnel) newRelay(id uint64) *relay {
	r := newRelay(func(flow wire.Flow) { t.send(wire.Event{ID: id, Flow: &flow}) })
	t.mu.Lock()
	defer t.mu.Unlock()
	t.relays[id] = r
	return r
}

func (t *tunnel) take(id uint64) *relay {
	t.mu.Lock()
	defer t.mu.Unlock()
	defer delete(t.relays, id)
	return t.relays[id]
}
