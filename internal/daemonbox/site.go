// Package daemonbox is what the engines with a daemon have in common: the host files that stand for
// a Spec's mounts, the connection to the guest, and knowing whose owner has died.
//
// A daemon mounts by name and with its own ideas, so the guest checks the result before any command runs.
package daemonbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/idmap"
	"cordon/sandbox"
)

// Labels of every container.
const (
	LabelBox  = "cordon.box"  // its name
	LabelHome = "cordon.home" // Site.Owner
)

const namePrefix = "cordon-"

// Site is one Cordon home's place for boxes.
type Site struct {
	Init string // the path of a cordon-init for Linux
	Dir  string // canonical; holds a locked directory for each open box
}

// Owner is the value of LabelHome. A copy of the home, or another at the same path, has another.
func (s Site) Owner() (string, error) {
	var st syscall.Stat_t
	if err := cmp.Or(os.MkdirAll(s.Dir, 0o700), syscall.Stat(s.Dir, &st)); err != nil {
		return "", fmt.Errorf("make the directory for boxes: %w", durable.Explain(err))
	}
	sum := sha256.Sum256(fmt.Append(nil, s.Dir, " ", st.Ino))
	return fmt.Sprintf("%x", sum[:16]), nil
}

// Offer returns what the daemon behind socket offers.
func Offer(ctx context.Context, socket string) (sandbox.Offer, error) {
	server, err := serverUID(ctx, socket)
	if err != nil {
		return sandbox.Offer{}, fmt.Errorf("find out who serves %s: %w", socket, err)
	}
	uid, rootless := os.Geteuid(), server != 0
	switch {
	case rootless && server != uid:
		return sandbox.Offer{}, fmt.Errorf("user %d serves %s, and would own the step's files; use a daemon that runs as root or as you", server, socket)
	case rootless: // it has only the name 0 for the caller
		return sandbox.Offer{}, nil
	case uid == 0:
		return sandbox.Offer{User: sandbox.User{UID: idmap.Unprivileged, GID: idmap.Unprivileged}}, nil
	}
	return sandbox.Offer{User: sandbox.User{UID: uid, GID: cmp.Or(os.Getegid(), idmap.Unprivileged)}}, nil
}

// Registry is a daemon's containers.
type Registry interface {
	// List names those whose LabelHome is owner.
	List(ctx context.Context, owner string) ([]string, error)
	// Discard gives one a moment to end by itself, and removes it. One that is gone is no error.
	Discard(ctx context.Context, name string) error
}

// Abandoned names this home's containers whose owners have died.
func (s Site) Abandoned(ctx context.Context, daemon Registry) (abandoned []string, err error) {
	owner, err := s.Owner()
	if err != nil {
		return nil, err
	}
	names, err := daemon.List(ctx, owner)
	for _, name := range names {
		// A box's directory is locked before its container is made, and until that is removed.
		if strings.HasPrefix(name, namePrefix) && !strings.Contains(name, "/") && !s.alive(name) {
			abandoned = append(abandoned, name)
		}
	}
	return abandoned, err
}

func (s Site) alive(name string) bool {
	lock, err := flock.Lock(filepath.Join(s.Dir, name), flock.Shared|flock.NoWait)
	if err == nil {
		_ = lock.Close()
	}
	return err != nil && !errors.Is(err, os.ErrNotExist)
}

// Sweep removes the abandoned containers, and then the directories that dead owners left.
func (s Site) Sweep(ctx context.Context, daemon Registry) error {
	dead := s.dead()
	names, err := s.Abandoned(ctx, daemon)
	for _, name := range names {
		err = errors.Join(err, daemon.Discard(ctx, name))
	}
	if err != nil {
		return fmt.Errorf("remove abandoned containers: %w", err)
	}
	for _, name := range dead {
		if lock, lockErr := flock.Lock(filepath.Join(s.Dir, name), flock.Exclusive|flock.NoWait); lockErr == nil {
			err = errors.Join(err, unmap(name), durable.RemoveAll(lock.Name()), lock.Close())
		}
	}
	return err
}

// Littered reports whether an owner has died.
func (s Site) Littered() bool { return len(s.dead()) > 0 }

func (s Site) dead() (names []string) {
	entries, _ := os.ReadDir(s.Dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), namePrefix) && filepath.Ext(entry.Name()) == "" && !s.alive(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}
