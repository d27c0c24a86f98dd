package initclient

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"cordon/internal/wire"
	"cordon/sandbox"
)

type stream struct {
	wire.Stream[wire.Request, wire.Event]
}

// Stream is a Link over the stdin and stdout of a guest, which it takes ownership of.
func Stream(connection io.ReadWriteCloser) Link {
	return &stream{wire.Stream[wire.Request, wire.Event]{ReadWriteCloser: connection}}
}

func (s *stream) Send(request wire.Request, _ ...int) error { return s.Stream.Send(request) }

func (s *stream) Receive() (wire.Event, []int, error) {
	event, err := s.Stream.Receive()
	return event, nil, err
}

// flows holds what has come for each stream of a call: some bytes, the last ones, and their end.
type flows [3]chan wire.Flow

func newFlowCall() *call {
	c := newCall()
	c.flows = new(flows)
	for i := range c.flows {
		c.flows[i] = make(chan wire.Flow, 3)
	}
	return c
}

func (f *flows) deliver(flow wire.Flow) bool {
	return flow.Stream >= 0 && flow.Stream < len(f) && offer(f[flow.Stream], flow)
}

// flow ignores a failure: dispatch sees the same broken connection.
func (b *box) flow(c *call, flow wire.Flow) { _ = b.link.Send(wire.Request{ID: c.id, Flow: &flow}) }

func (*stream) start(b *box, cmd sandbox.Command, start *wire.Start) (*call, *relays, error) {
	if terminal, ok := cmd.Terminal.(*farTerminal); ok {
		start.Terminal = terminal.call.id
	} else if cmd.Terminal != nil {
		return nil, nil, errForeignTerminal
	}
	var from source
	if start.Streams[0] == 0 {
		var err error
		if from, err = newSource(cmd.Stdin); err != nil {
			return nil, nil, err
		}
	}
	c, r, ended := b.send(newFlowCall(), wire.Request{Start: start}), newRelays(), make(chan struct{})
	r.stops = append(r.stops, func(wire.Event) error { close(ended); return nil })
	if from != nil {
		fed := make(chan error, 1)
		go func() { fed <- b.feed(c, from, ended) }()
		r.stops = append(r.stops, func(final wire.Event) error { return from.end(fed, final.Taken) })
	}
	for stream := 1; stream <= 2; stream++ {
		if start.Streams[stream] == stream {
			to, _ := destination(cmd, stream)
			copied := make(chan error, 1)
			go func() { copied <- b.drain(c, stream, to, ended) }()
			r.stops = append(r.stops, func(wire.Event) error { return r.written(copied) })
		}
	}
	return c, r, nil
}

func (b *box) feed(c *call, from source, ended <-chan struct{}) error {
	for buf := make([]byte, wire.Chunk); ; {
		n, lent, err := from.next(buf)
		if n == 0 {
			if b.flow(c, wire.Flow{Kind: wire.End}); err != nil && !errors.Is(err, io.EOF) {
				return fmt.Errorf("read the command's input: %w", err)
			}
			return nil
		}
		flow := wire.Flow{Bytes: buf[:n]}
		if lent {
			flow.Kind = wire.Lent
		}
		b.flow(c, flow)
		select {
		case answer := <-c.flows[0]:
			if answer.Kind != wire.Passed {
				return nil
			}
			from.passed(n)
		case <-ended:
			return nil
		}
	}
}

// drain writes a stream's bytes until their end, or until ended is closed and none wait.
func (b *box) drain(c *call, stream int, to io.Writer, ended <-chan struct{}) error {
	for {
		var flow wire.Flow
		select {
		case flow = <-c.flows[stream]:
		case <-ended:
			if len(c.flows[stream]) == 0 {
				return nil
			}
			continue
		}
		if flow.Kind == wire.End {
			return nil
		}
		if _, err := to.Write(flow.Bytes); err != nil {
			b.flow(c, wire.Flow{Stream: stream, Kind: wire.Refused})
			return err
		}
		b.flow(c, wire.Flow{Stream: stream, Kind: wire.Passed})
	}
}

// farTerminal is a terminal whose ends both stay in the box.
type farTerminal struct {
	*io.PipeReader
	box     *box
	call    *call
	drained chan struct{}
	drain   func()
}

var errForeignTerminal = errors.New("the terminal belongs to another box")

func (*stream) terminal(b *box, options sandbox.TerminalOptions) (sandbox.Terminal, error) {
	c := newFlowCall()
	c.lasting = true
	if _, err := b.await(b.send(c, wire.Request{Terminal: &options})); err != nil {
		return nil, err
	}
	screen, w := io.Pipe()
	go func() { _ = w.CloseWithError(b.drain(c, 1, w, b.ended)) }()
	t := &farTerminal{PipeReader: screen, box: b, call: c, drained: make(chan struct{})}
	t.drain = sync.OnceFunc(func() { close(t.drained) })
	return t, nil
}

func (t *farTerminal) Write(keys []byte) (int, error) {
	select {
	case <-t.drained:
		return 0, os.ErrClosed
	default:
	}
	t.box.flow(t.call, wire.Flow{Bytes: keys})
	select {
	case answer := <-t.call.flows[0]:
		if answer.Kind == wire.Passed {
			return len(keys), nil
		}
	case <-t.drained:
	case <-t.box.ended:
	}
	return 0, os.ErrClosed
}

func (t *farTerminal) control(c wire.Control) sandbox.TerminalState {
	c.Terminal = t.call.id
	r, _ := t.box.await(t.box.call(wire.Request{Control: &c})) // without a box there is nothing to control
	return r.State
}

func (t *farTerminal) Resize(size sandbox.Size)     { t.control(wire.Control{Resize: &size}) }
func (t *farTerminal) State() sandbox.TerminalState { return t.control(wire.Control{}) }

func (t *farTerminal) Drain() {
	t.drain()
	t.control(wire.Control{Drain: true})
}

func (t *farTerminal) Close() error {
	t.drain()
	t.control(wire.Control{Close: true})
	t.box.mu.Lock()
	defer t.box.mu.Unlock()
	delete(t.box.pending, t.call.id)
	offer(t.call.flows[1], wire.Flow{Kind: wire.End})
	return t.PipeReader.Close()
}
