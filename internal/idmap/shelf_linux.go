package idmap

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"cordon/internal/flock"
	"cordon/internal/mounttree"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// shelves is outside Cordon's home, where removing a directory with all that it holds would reach the workspace.
const shelves = "/run/cordon-mounts"

// Shelf gives id-mapped mounts a path on the host, until a daemon has taken them.
type Shelf struct {
	maps    *Maps
	dir     *os.File // locked
	janitor *exec.Cmd
	made    int
}

// NewShelf takes the path of cordon-init, which clears the shelf if the caller dies.
func NewShelf(init string) (*Shelf, error) {
	dir, err := flock.Dir(filepath.Join(shelves, rand.Text()), flock.Exclusive)
	if err != nil {
		return nil, fmt.Errorf("make a place for id-mapped mounts: %w; run Cordon as an ordinary user instead", err)
	}
	s := &Shelf{maps: New(init, func(err error) error { return err }), dir: dir, janitor: exec.Command(init, wire.RoleClear, wire.Version, filepath.Base(dir.Name()))}
	s.janitor.Dir, s.janitor.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	if err := s.janitor.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("start cordon-init: %w", err), os.Remove(dir.Name()), dir.Close())
	}
	return s, nil
}

// Put returns the path of an id-mapped copy of a Bind.
func (s *Shelf) Put(bind sandbox.Mount) (string, error) {
	trees, err := s.maps.Trees([]sandbox.Mount{bind})
	if err != nil {
		return "", err
	}
	defer wire.CloseAll(trees)
	s.made++
	place := filepath.Join(s.dir.Name(), strconv.Itoa(s.made))
	var st unix.Stat_t
	if err = unix.Fstat(trees[0], &st); st.Mode&unix.S_IFMT == unix.S_IFDIR {
		err = os.Mkdir(place, 0o700)
	} else if err == nil {
		err = os.WriteFile(place, nil, 0o600)
	}
	return place, cmp.Or(err, mounttree.Attach(trees[0], unix.AT_FDCWD, place))
}

// Close removes the mounts. It does nothing if s is nil.
func (s *Shelf) Close() error {
	if s == nil {
		return nil
	}
	s.maps.Close()
	err := empty(s.dir)
	_, _ = s.janitor.Process.Kill(), s.janitor.Wait()
	return err
}

// ClearWhenFree is the janitor of the shelf with this name.
func ClearWhenFree(name string) error {
	dir, err := flock.Lock(filepath.Join(shelves, filepath.Base(name)), flock.Exclusive)
	if err != nil {
		return err
	}
	return empty(dir)
}

// Sweep clears the shelves whose janitors died with their owners, whichever home they had.
func Sweep() {
	if os.Geteuid() != 0 {
		return
	}
	entries, _ := os.ReadDir(shelves)
	for _, entry := range entries {
		if dir, err := flock.Lock(filepath.Join(shelves, entry.Name()), flock.Exclusive|flock.NoWait); err == nil {
			_ = empty(dir) // the next sweep tries again
		}
	}
}

// empty removes a locked shelf and its mounts, and never anything in one. It closes dir.
func empty(dir *os.File) error {
	defer dir.Close()
	if filepath.Dir(dir.Name()) != shelves {
		return fmt.Errorf("%s is no shelf", dir.Name())
	}
	entries, err := dir.ReadDir(-1)
	for _, entry := range entries {
		place := filepath.Join(dir.Name(), entry.Name())
		_ = unix.Unmount(place, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // if it stays, so does its place
		err = errors.Join(err, os.Remove(place))
	}
	return cmp.Or(err, os.Remove(dir.Name()))
}
