package daemonbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"cordon/internal/durable"
	"cordon/internal/enginesocket"
	"cordon/internal/flock"
)

// daemonLink, in a box's directory, leads to the socket of the daemon that has its container.
const daemonLink = "daemon"

// Leftovers is a sandbox.Leftovers.
type Leftovers[D Daemon] struct {
	Site
	Connect func(ctx context.Context) (D, error)
}

// Likely looks for a box's directory that nobody holds.
func (l Leftovers[D]) Likely() bool { return len(l.dead()) > 0 }

// List goes by the daemon's labels.
func (l Leftovers[D]) List(ctx context.Context) ([]string, error) {
	daemon, err := l.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer daemon.Close()
	return l.abandoned(ctx, daemon)
}

// Remove removes the containers, and then the directories that their owners left.
func (l Leftovers[D]) Remove(ctx context.Context) error {
	daemon, err := l.Connect(ctx)
	if err != nil {
		return err
	}
	defer daemon.Close()
	dead := l.dead()
	names, err := l.abandoned(ctx, daemon)
	for _, name := range names {
		bounded, cancel := context.WithTimeout(ctx, patience)
		err = errors.Join(err, daemon.Discard(bounded, name))
		cancel()
	}
	if err != nil {
		return fmt.Errorf("remove abandoned containers: %w", err)
	}
	for _, name := range dead {
		// One that is another daemon's stays, as the sign for a step on that one.
		if other, _ := os.Readlink(filepath.Join(l.Dir, name, daemonLink)); other != daemon.Address() && syscall.Access(other, 0) == nil {
			continue
		}
		if lock, lockErr := flock.Lock(filepath.Join(l.Dir, name), flock.Exclusive|flock.NoWait); lockErr == nil {
			err = errors.Join(err, durable.RemoveAll(lock.Name()), lock.Close())
		}
	}
	return err
}

func (s Site) abandoned(ctx context.Context, daemon Daemon) (abandoned []string, err error) {
	owner, err := s.Owner()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, enginesocket.Patience)
	defer cancel()
	names, err := daemon.List(ctx, owner)
	for _, name := range names {
		// A box's directory is locked before its container is made, and until that is removed.
		if strings.HasPrefix(name, namePrefix) && !strings.Contains(name, "/") && !s.alive(name) {
			abandoned = append(abandoned, name)
		}
	}
	return abandoned, err
}

// alive is true in doubt, since the answer decides whether a container is removed.
func (s Site) alive(name string) bool {
	err := flock.Probe(filepath.Join(s.Dir, name))
	return err != nil && !errors.Is(err, os.ErrNotExist)
}

func (s Site) dead() (names []string) {
	entries, _ := os.ReadDir(s.Dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), namePrefix) && filepath.Ext(entry.Name()) == "" && !s.alive(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}
