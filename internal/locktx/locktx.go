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
	"os"
	"path/filepath"
	"syscall"
	"time"

	"cordon/internal/flat"
	"cordon/internal/rootfile"
)

// ConflictStatus is the exit status of a process whose transaction met a conflict.
const ConflictStatus = 3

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

// Commit locks and checks every file, and only then changes them, in order.
func Commit(ops []Op) error {
	held := map[string]bool{}
	defer func() {
		for lock := range held {
			_ = os.Remove(lock)
		}
		for _, op := range ops {
			if op.Action == Remove {
				pruneParents(op.Path)
			}
		}
	}()
	for _, op := range ops {
		if err := prepare(op, held); err != nil {
			return err
		}
	}
	for _, op := range ops {
		var err error
		switch op.Action {
		case Write:
			if err = os.Rename(op.Path+".lock", op.Path); err == nil {
				delete(held, op.Path+".lock")
			}
		case Remove:
			if err = os.Remove(op.Path); rootfile.Absent(err) {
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

func prepare(op Op, held map[string]bool) error {
	lock, err := acquire(op.Path)
	if err != nil {
		return err
	}
	defer lock.Close()
	held[lock.Name()] = true

	// Git leaves an empty directory where a deleted branch's children were.
	info, err := os.Stat(op.Path)
	if err == nil && info.IsDir() && !removeEmpty(op.Path) {
		return fmt.Errorf("%s: %w", op.Path, ErrConflict)
	}
	now, err := os.ReadFile(op.Path)
	if err != nil && !rootfile.Absent(err) {
		return err
	}
	if VersionOf(now) != op.Expect {
		return fmt.Errorf("%s: %w", op.Path, ErrConflict)
	}
	if op.Action != Write {
		return nil
	}
	if now != nil && info != nil {
		if err := lock.Chmod(info.Mode().Perm()); err != nil {
			return err
		}
	}
	if _, err := lock.Write(op.Data); err != nil {
		return err
	}
	if op.Time != 0 {
		if err := os.Chtimes(lock.Name(), time.Time{}, time.Unix(0, op.Time)); err != nil {
			return err
		}
	}
	return lock.Sync()
}

// acquire waits a little, since an editor's background `git status` holds the index for a moment.
func acquire(path string) (*os.File, error) {
	for deadline := time.Now().Add(2 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return nil, err
		}
		lock, err := os.OpenFile(path+".lock", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if !errors.Is(err, fs.ErrExist) {
			return lock, err
		}
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%s.lock: %w", path, ErrConflict)
		}
	}
}

// removeEmpty removes a tree that holds only directories.
func removeEmpty(dir string) bool {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !entry.IsDir() || !removeEmpty(filepath.Join(dir, entry.Name())) {
			return false
		}
	}
	return os.Remove(dir) == nil
}

// pruneParents removes emptied directories: Git takes an empty rebase-merge for a rebase in progress.
func pruneParents(path string) {
	for dir := filepath.Dir(path); filepath.Base(dir) != "refs" && filepath.Base(filepath.Dir(dir)) != "refs"; dir = filepath.Dir(dir) {
		if syscall.Rmdir(dir) != nil {
			return
		}
	}
}
