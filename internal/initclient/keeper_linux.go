package initclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"cordon/internal/wire"
	"cordon/sandbox"
)

// keeper is the Container of a guest whose runtime runs under another cordon-init.
type keeper struct {
	*box
	runtime *call
	name    string
	closing atomic.Bool

	mu      sync.Mutex
	verdict sandbox.Result // on the runtime, once it has ended
}

// Keep has cordon-init start setup.Runtime, and returns the container of the guest in it.
// It takes ownership of link and outer, also when it fails.
func Keep(ctx context.Context, link Link, outer Container, setup wire.Setup, fds []int) (Container, error) {
	k := &keeper{box: newBox(link, outer), runtime: newCall(), name: setup.Runtime.Args[0]}
	k.pending[wire.RuntimeID] = k.runtime
	if err := k.setUp(ctx, setup, fds); err != nil {
		return nil, err
	}
	return k, nil
}

func (k *keeper) Closing() { k.closing.Store(true) }

func (k *keeper) Kill() { k.container.Kill() }

func (k *keeper) Wait() error {
	r, err := k.await(k.runtime)
	k.mu.Lock()
	k.verdict = r.Result
	k.mu.Unlock()
	if err != nil || k.closing.Load() {
		return errors.Unwrap(err) // the guest's box says that it ended
	}
	// The runtime's last words come with the keeper's end.
	_ = k.link.Send(wire.Request{Close: true})
	<-k.ended
	if said := errors.Unwrap(k.why); said != nil {
		return fmt.Errorf("%s: %w", k.name, said)
	}
	return fmt.Errorf("%s: status %d", k.name, r.Result.Status)
}

func (k *keeper) OOMKills() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.verdict.Cause == sandbox.OutOfMemory {
		return k.container.OOMKills() + 1
	}
	return k.container.OOMKills()
}

func (k *keeper) Release() error { return k.Close() }

func (k *keeper) check(request wire.Request) string {
	r, _ := k.await(k.call(request)) // if it has ended, it gave its verdict then
	k.mu.Lock()
	defer k.mu.Unlock()
	return cmp.Or(r.Result.Detail, k.verdict.Detail)
}
