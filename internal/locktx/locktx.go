// Package locktx replaces several files of a Git directory at once, under Git's own locks.
//
// Git cannot recover a lock whose holder was killed, so the transaction runs in a short-lived
// process of its own that finishes even if Cordon does not.
package locktx

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"time"

	"cordon/internal/flat"
	"cordon/internal/rootfile"
)

// ConflictStatus is the exit status of a process whose transaction met a conflict.
const ConflictStatus = 3

const patience = 2 * time.Second // for another holder of a lock

// ErrConflict means that a file has changed or stays locked. Nothing was written.
var ErrConflict = errors.New("changed or locked meanwhile")

// Action is what happens to a file.
type Action int

// The actions.
const (
	Keep Action = iota // only lock it and check it
	Write
	Remove
)

// Op is one file of a transaction.
type Op struct {
	Dir    string // the Git directory, which no link leads out of
	Path   string
	Expect Version
	Action Action
	Data   []byte
	Time   int64 // if set, the written file's modification time in Unix nanoseconds
}

// Version identifies a file's content. The zero Version is that of an absent file.
type Version [sha256.Size]byte

// VersionOf returns the version of data, where nil stands for an absent file.
func VersionOf(data []byte) Version {
	if data == nil {
		return Version{}
	}
	return sha256.Sum256(data)
}

// Encode serialises a transaction for Serve.
func Encode(ops []Op) (io.Reader, error) {
	data, err := flat.Append(nil, ops)
	return bytes.NewReader(data), err
}

// Serve commits the transaction that r holds, once it has all of it.
func Serve(r io.Reader) error {
	data, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	ops, err := flat.Decode[[]Op](data)
	if err != nil {
		return fmt.Errorf("read the transaction: %w", err)
	}
	return Commit(ops)
}

// Commit locks and checks every file, and only then changes them, in order. The exception is a write that
// needs the place of a removed file or directory, as when the branch a becomes a/b: it follows at once.
func Commit(ops []Op) error {
	removed, emptied := map[string]bool{}, map[string]bool{}
	for _, op := range ops {
		if op.Action == Remove {
			removed[op.full()] = true
			for dir := path.Dir(op.full()); dir != "/"; dir = path.Dir(dir) {
				emptied[dir] = true
			}
		}
	}
	var first, second []Op
	for _, op := range ops {
		blocked := emptied[op.full()]
		for dir := path.Dir(op.full()); dir != "/"; dir = path.Dir(dir) {
			blocked = blocked || removed[dir]
		}
		if blocked {
			second = append(second, op)
		} else {
			first = append(first, op)
		}
	}
	if err := commit(first); err != nil {
		return err
	}
	if err := commit(second); err != nil {
		return fmt.Errorf("only part was written: %s", err.Error()) // so no longer an ErrConflict
	}
	return nil
}

func (op Op) full() string { return op.Dir + "/" + op.Path }

func (op Op) conflict() error { return fmt.Errorf("%s: %w", op.full(), ErrConflict) }

// locked is a file whose lock this process holds.
type locked struct {
	Op
	root *os.Root
	done bool // the lock has become the file
}

func commit(ops []Op) (err error) {
	roots := map[string]*os.Root{}
	var held []*locked
	defer func() {
		for _, l := range held {
			if !l.done {
				_ = l.root.Remove(l.Path + ".lock")
			}
		}
		for _, l := range held {
			if !l.done {
				l.pruneParents()
			}
		}
		for _, root := range roots {
			_ = root.Close()
		}
	}()
	for _, op := range ops {
		if roots[op.Dir] == nil {
			root, err := os.OpenRoot(op.Dir)
			if err != nil {
				return err
			}
			roots[op.Dir] = root
		}
		l := &locked{Op: op, root: roots[op.Dir]}
		lock, err := l.acquire()
		if err != nil {
			return err
		}
		held = append(held, l)
		if err := errors.Join(l.prepare(lock), lock.Close()); err != nil {
			return err
		}
	}
	for _, l := range held {
		switch l.Action {
		case Write:
			err = l.root.Rename(l.Path+".lock", l.Path)
			l.done = err == nil
		case Remove:
			if err = l.root.Remove(l.Path); rootfile.Absent(err) {
				err = nil
			}
		case Keep:
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// acquire waits a little, since an editor's background `git status` holds the index for a moment.
func (l *locked) acquire() (*os.File, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if err := l.root.MkdirAll(path.Dir(l.Path), 0o777); err != nil {
			return nil, err
		}
		lock, err := l.root.OpenFile(l.Path+".lock", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if !errors.Is(err, fs.ErrExist) {
			return lock, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%s.lock: %w", l.full(), ErrConflict)
		}
	}
}

func (l *locked) prepare(lock *os.File) error {
	// Git leaves an empty directory where a deleted branch's children were.
	info, err := l.root.Stat(l.Path)
	if err == nil && info.IsDir() && !removeEmpty(l.root, l.Path) {
		return l.conflict()
	}
	now, err := rootfile.Read(l.root, l.Path, math.MaxInt32)
	if err != nil && !rootfile.Absent(err) {
		return err
	}
	if VersionOf(now) != l.Expect {
		return l.conflict()
	}
	if l.Action != Write {
		return nil
	}
	if now != nil && info != nil {
		if err := lock.Chmod(info.Mode().Perm()); err != nil {
			return err
		}
	}
	if _, err := lock.Write(l.Data); err != nil {
		return err
	}
	if l.Time != 0 {
		if err := l.root.Chtimes(l.Path+".lock", time.Time{}, time.Unix(0, l.Time)); err != nil {
			return err
		}
	}
	return lock.Sync()
}

// removeEmpty removes a tree that holds only directories.
func removeEmpty(root *os.Root, dir string) bool {
	entries, _ := fs.ReadDir(root.FS(), dir)
	for _, entry := range entries {
		if !entry.IsDir() || !removeEmpty(root, dir+"/"+entry.Name()) {
			return false
		}
	}
	return root.Remove(dir) == nil
}

// pruneParents removes emptied directories: Git takes an empty rebase-merge for a rebase in progress.
func (l *locked) pruneParents() {
	for dir := path.Dir(l.Path); dir != "." && path.Base(dir) != "refs" && path.Dir(dir) != "refs"; dir = path.Dir(dir) {
		if info, err := l.root.Lstat(dir); err != nil || !info.IsDir() || l.root.Remove(dir) != nil {
			return
		}
	}
}
