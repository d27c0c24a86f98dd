package images

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/linkpath"
)

// ErrUnsafe means that someone other than root could have changed the system store.
var ErrUnsafe = errors.New("not safe to use")

// sharing is what sets the system store apart: root writes it, and everyone reads it.
//
// Whoever can open a file can lock it, so nothing here waits for a lock on a file that users can open.
type sharing struct {
	links  []string // that lead to the store
	reader *Store   // the caller's own store, for scratch space; nil for the administrator
	evict  bool     // remove an image whoever holds it
}

// openSystem returns the system store in dir, which need not exist. Without a reader, it can be changed.
func openSystem(dir string, reader *Store) (*Store, error) {
	resolved, links, err := linkpath.Resolve(dir)
	if err != nil {
		return nil, unreadable(dir, err)
	}
	return &Store{dir: resolved, system: &sharing{links: links, reader: reader}}, nil
}

// IsSystem reports whether this is the system store, whose files everyone can read and only root can change.
func (s *Store) IsSystem() bool { return s.system != nil }

// ReadOnly reports whether this is the system store as a user has it.
func (s *Store) ReadOnly() bool { return s.system != nil && s.system.reader != nil }

// Scratch is Begin for a transaction that is never committed, so that it also works on a read-only store.
func (s *Store) Scratch() (*Txn, error) {
	if s.ReadOnly() {
		return s.system.reader.Begin()
	}
	return s.Begin()
}

// Evict is Remove that, in the system store, does not spare an image in use: steps that run in it lose its files.
func (s *Store) Evict(ref string) error {
	if s.system == nil {
		return s.Remove(ref)
	}
	forceful := *s.system
	forceful.evict = true
	return (&Store{dir: s.dir, system: &forceful}).Remove(ref)
}

// Advise adds who can mend it to an error about damage in the system store.
func (s *Store) Advise(err error) error {
	if s.system != nil && (errors.Is(err, ErrDamaged) || errors.Is(err, ErrNotUnpacked)) {
		return fmt.Errorf("%w; it is in the system store, so that takes root and --system", err)
	}
	return err
}

func unreadable(dir string, err error) error {
	return fmt.Errorf("open the system image store %s: %w; have root make it a directory that everyone can read", dir, err)
}

// checkSystem refuses a store that anyone but root could have changed or put in place.
func (s *Store) checkSystem() (exists bool, err error) {
	if _, err := os.Lstat(s.dir); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err := s.checkWay(); err != nil {
		return true, err
	}
	return true, s.checkOwned(s.dir, s.path(versionFile), s.path(indexFile), s.path("blobs"), s.path(blobsDir), s.path(rootsDir), s.path(tmpDir))
}

// checkWay judges the directories and links that lead to the store.
func (s *Store) checkWay() error {
	for _, path := range append([]string{filepath.Dir(s.dir)}, s.system.links...) {
		for last := ""; path != last; last, path = path, filepath.Dir(path) {
			if err := s.checkEntry(path, true); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkOwned judges those of the system store's own files that exist.
func (s *Store) checkOwned(paths ...string) error {
	if s.system == nil {
		return nil
	}
	for _, path := range paths {
		if err := s.checkEntry(path, false); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) checkEntry(path string, onTheWay bool) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return unreadable(s.dir, err)
	}
	var why string
	switch uid, mode := info.Sys().(*syscall.Stat_t).Uid, info.Mode(); {
	case uid != 0:
		why = fmt.Sprintf("belongs to uid %d, not to root", uid)
	case onTheWay && mode&(fs.ModeSymlink|fs.ModeSticky) != 0: // in a sticky directory, nobody can replace what is root's
		return nil
	case mode&fs.ModeSymlink != 0:
		why = "is a symbolic link"
	case mode&0o022 != 0:
		why = "can be written by others than root"
	default:
		return nil
	}
	return fmt.Errorf("the system image store %s is %w: %s %s; have root correct that, and then run `cordon image verify --system`", s.dir, ErrUnsafe, path, why)
}

// lockWriters excludes other writers, and makes the directory that it locks.
func (s *Store) lockWriters() (*os.File, error) {
	if s.system == nil {
		return flock.Dir(s.dir, flock.Exclusive)
	}
	if s.ReadOnly() {
		return nil, fmt.Errorf("only root can change the system store %s; run the command as root, with --system", s.dir)
	}
	if err := s.checkWay(); err != nil {
		return nil, err
	}
	if err := makePublic(s.dir); err != nil {
		return nil, err
	}
	if _, err := s.checkSystem(); err != nil {
		return nil, err
	}
	return flock.Dir(s.path(tmpDir), flock.Exclusive) // which only root can open
}

// makePublic makes the directories of path that are missing, whatever the umask.
func makePublic(path string) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makePublic(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o755); errors.Is(err, fs.ErrExist) {
		return nil // whose it is, is checked next
	} else if err != nil {
		return err
	}
	return os.Chmod(path, 0o755)
}

// makeDir makes a directory that the store's readers enter.
func (s *Store) makeDir(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil || s.system == nil {
		return err
	}
	return os.Chmod(path, 0o755)
}

// writeFile replaces a file that the store's readers read.
func (s *Store) writeFile(path string, data []byte) error {
	if s.system == nil {
		return durable.WriteFile(path, data)
	}
	return durable.WritePublic(path, data)
}

// share marks an image as in use, if its directory exists.
func (s *Store) share(digest string) (*os.File, error) {
	if s.system == nil {
		return flock.Lock(s.rootPath(digest), flock.Shared)
	}
	lock, err := flock.Lock(s.rootPath(digest), flock.Shared|flock.NoWait)
	if errors.Is(err, flock.ErrBusy) {
		return os.Open(s.rootPath(digest)) // one user's lock must not stop the others' steps
	}
	return lock, err
}

// hold is share for an image that may never have been unpacked. A writer has the store's lock.
func (s *Store) hold(digest string) (*os.File, error) {
	if !s.ReadOnly() {
		if err := s.makeDir(s.rootPath(digest)); err != nil {
			return nil, err
		}
	}
	lock, err := s.share(digest)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, s.notUnpacked(digest)
	}
	return lock, err
}

// view is edit for a caller who only needs images to stay. A reader cannot ask for that, and goes without.
func (s *Store) view(look func(records) error) error {
	if !s.ReadOnly() {
		return s.edit(look)
	}
	rs, err := s.readIndex()
	if err != nil {
		return err
	}
	return look(rs)
}
