package daemonbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"cordon/internal/durable"
	"cordon/internal/idmap"
	"cordon/internal/initclient"
	"cordon/internal/wire"
)

// container is an initclient.Container that a daemon runs.
type container struct {
	daemon  Daemon
	name    string
	dir     *os.File     // locked
	shelf   *idmap.Shelf // nil unless root calls
	asked   bool         // the daemon may hold it
	running Running

	ended   chan struct{}
	exit    func() (Exit, error)
	closing atomic.Bool

	mu         sync.Mutex
	link       initclient.Link
	connection hangUp
}

// hangUp is a handle on the connection to the guest.
type hangUp interface {
	io.Closer
	// CloseWrite makes the guest take its owner for dead, and end every process.
	CloseWrite() error
	CloseRead() error
}

// closer is a connection whose directions end together.
type closer struct{ io.Closer }

func (c closer) CloseWrite() error { return c.Close() }
func (c closer) CloseRead() error  { return c.Close() }

func (c *container) watch() {
	c.running.Wait()
	close(c.ended)
	c.hangUp() // a container outlives its daemon, and nothing could then end or measure it
}

func (c *container) Closing() { c.closing.Store(true) }

func (c *container) connected(link initclient.Link, connection hangUp) {
	c.mu.Lock()
	c.link, c.connection = link, connection
	c.mu.Unlock()
	select {
	case <-c.ended:
		c.hangUp()
	default:
	}
}

// hangUp needs no daemon. It gives the guest a while to end its commands and close its own end.
func (c *container) hangUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if link, connection := c.link, c.connection; link != nil {
		go func() { _ = link.Send(wire.Request{Abort: true}) }() // it fails only if the guest is gone
		time.AfterFunc(Grace, func() { _, _ = connection.CloseWrite(), connection.CloseRead() })
	}
}

func (c *container) admit(ctx context.Context, entrance *door) (initclient.Link, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("the container started, but cordon-init did not connect from it; see `cordon doctor`"))
	defer cancel()
	go func() {
		select {
		case <-c.ended:
		case <-ctx.Done():
		}
		_ = entrance.Close()
	}()
	link, connection, err := entrance.admit()
	if err == nil {
		c.connected(link, connection)
		return link, nil
	}
	select {
	case <-c.ended:
		return nil, fmt.Errorf("the container ended as it started: %w", cmp.Or(c.Wait(), err))
	default:
		return nil, cmp.Or(context.Cause(ctx), err)
	}
}

func (c *container) Kill() {
	c.hangUp()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_ = c.running.Kill(ctx) // it may have ended, and Release reports a daemon that is lost
}

func (c *container) Wait() error {
	select {
	case <-c.ended:
		if c.closing.Load() {
			return nil
		}
		exit, lost := c.exit()
		return cmp.Or(lost, initclient.LastWords(exit.Stderr, exit.Status))
	case <-time.After(patience):
		return errors.New("the engine does not say how the container ended; see whether it still answers")
	}
}

func (c *container) OOMKills() int {
	select {
	case <-c.ended:
		if exit, _ := c.exit(); exit.OutOfMemory {
			return 1
		}
	default:
	}
	return 0
}

// Release leaves the directory if the container stays, as the sign for a later sweep.
func (c *container) Release() (err error) {
	defer c.daemon.Close()
	defer c.dir.Close()
	if c.connection != nil {
		defer c.connection.Close()
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if c.running != nil {
		err = c.running.Remove(ctx)
	} else if c.asked {
		err = c.daemon.Discard(ctx, c.name)
	}
	if err != nil {
		return fmt.Errorf("the container %s is left for a later step to remove: %w", c.name, err)
	} else if c.dir != nil {
		return durable.RemoveAll(c.dir.Name())
	}
	return nil
}
