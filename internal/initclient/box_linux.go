package initclient

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"cordon/internal/wire"
	"cordon/sandbox"
)

// Conn is the owner's end of the control socket.
type Conn = wire.Conn[wire.Request, wire.Event]

// Container is an engine's side of a box.
type Container interface {
	// Kill ends cordon-init, and with it every process.
	Kill()
	// Wait returns once they are all gone, and says how cordon-init failed if it did.
	Wait() error
	// OOMKills counts the processes that the kernel has killed over the memory limit.
	OOMKills() int
	// Release frees what the container still holds, after Wait.
	Release() error
}

// patience is how long cordon-init may overrun a deadline, or take to close, before it is killed.
const patience = 5 * time.Second

type reply struct {
	wire.Event
	fds []int
}

type box struct {
	conn        *Conn
	container   Container
	enforcement sandbox.Enforcement
	close       func() error

	mu      sync.Mutex
	lastID  uint64
	pending map[uint64]*call

	ended chan struct{} // closed when cordon-init is gone
	why   error
}

type call struct {
	id      uint64
	final   chan reply
	stopped chan struct{}
}

// SetupError is cordon-init's account of why it could not build the box.
type SetupError struct {
	Message string
	Errno   syscall.Errno
}

func (e *SetupError) Error() string { return e.Message }
func (e *SetupError) Unwrap() error { return e.Errno }

// Open has cordon-init build the box. It takes ownership of conn and container, also when it fails.
func Open(ctx context.Context, conn *Conn, container Container, setup wire.Setup, fds []int) (sandbox.Box, error) {
	b := &box{conn: conn, container: container, enforcement: setup.Enforcement, pending: map[uint64]*call{}, ended: make(chan struct{})}
	b.close = sync.OnceValue(b.shutDown)
	go b.dispatch()
	stop := context.AfterFunc(ctx, container.Kill)
	r, err := b.await(b.call(wire.Request{Setup: &setup}, fds...))
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		if r.Err != "" {
			err = &SetupError{r.Err, r.Errno}
		}
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *box) dispatch() {
	for {
		event, fds, err := b.conn.Receive()
		if err != nil {
			break
		}
		b.mu.Lock()
		switch c := b.pending[event.ID]; {
		case c == nil:
			wire.CloseAll(fds)
		case event.Stopped:
			select {
			case c.stopped <- struct{}{}:
			default:
			}
		default:
			delete(b.pending, event.ID)
			c.final <- reply{event, fds}
		}
		b.mu.Unlock()
	}
	_ = b.conn.Close()
	b.why = errors.New("the box is closed")
	if err := b.container.Wait(); err != nil {
		b.why = fmt.Errorf("the box ended unexpectedly: %w", err)
	}
	close(b.ended)
}

func (b *box) call(request wire.Request, fds ...int) *call {
	b.mu.Lock()
	b.lastID++
	c := &call{id: b.lastID, final: make(chan reply, 1), stopped: make(chan struct{}, 1)}
	b.pending[c.id] = c
	b.mu.Unlock()
	request.ID = c.id
	err := b.conn.Send(request, fds...)
	if err != nil && !errors.Is(err, syscall.EPIPE) && !errors.Is(err, syscall.ECONNRESET) {
		b.container.Kill() // half a message cannot be taken back
	}
	return c
}

func (b *box) await(c *call) (reply, error) {
	var r reply
	select {
	case r = <-c.final:
	case <-b.ended:
		select {
		case r = <-c.final:
		default:
			return r, b.why
		}
	}
	if r.Err != "" {
		return r, errors.New(r.Err)
	}
	return r, nil
}

func (b *box) Terminal() (control, device *os.File, err error) {
	r, err := b.await(b.call(wire.Request{Terminal: true}))
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(r.fds[0]), "box terminal"), os.NewFile(uintptr(r.fds[1]), "box terminal device"), nil
}

func (b *box) Enforcement() sandbox.Enforcement { return b.enforcement }

func (b *box) Close() error { return b.close() }

func (b *box) shutDown() error {
	defer time.AfterFunc(patience, b.container.Kill).Stop()
	_ = b.conn.Send(wire.Request{Close: true}) // it fails only if the box has ended
	<-b.ended
	return b.container.Release()
}
