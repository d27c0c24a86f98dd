// Package flock takes advisory locks that end with their process.
package flock

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// Mode says how to lock. Combine Shared or Exclusive with NoWait to fail with ErrBusy.
type Mode int

// The lock modes.
const (
	Shared    Mode = syscall.LOCK_SH
	Exclusive Mode = syscall.LOCK_EX
	NoWait    Mode = syscall.LOCK_NB
)

// ErrBusy means that another holder has the lock.
var ErrBusy = syscall.EWOULDBLOCK

// Lock locks the existing file or directory at path until the result is closed.
// It fails with fs.ErrNotExist if the previous holder removed or replaced it.
func Lock(path string, mode Mode) (*os.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := take(f, mode); err != nil {
		_ = f.Close()
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return f, nil
}

// Release unlocks and closes. Closing alone leaves the lock for a moment to any child that another goroutine is starting.
func Release(f *os.File) {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) // closing is the fallback
	_ = f.Close()
}

// Probe returns ErrBusy if path is locked exclusively, and nil if it is not. It keeps no lock.
func Probe(path string) error {
	lock, err := Lock(path, Shared|NoWait)
	if err == nil {
		_ = lock.Close()
	}
	return err
}

// Dir makes the private directory at path if it is missing, and locks it.
func Dir(path string, mode Mode) (*os.File, error) {
	for {
		if err := os.MkdirAll(path, 0o700); err != nil {
			return nil, err
		}
		// A sweeper may remove the directory before the lock is ours.
		if f, err := Lock(path, mode); !errors.Is(err, fs.ErrNotExist) {
			return f, err
		}
	}
}

// Await is Dir that stops waiting when ctx ends.
func Await(ctx context.Context, path string, mode Mode) (*os.File, error) {
	for ; ; time.Sleep(2 * time.Millisecond) {
		if f, err := Dir(path, mode|NoWait); !errors.Is(err, ErrBusy) {
			return f, err
		} else if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
}

// Change takes a lock that is held in another mode.
func Change(f *os.File, mode Mode) error { return take(f, mode) }

func take(f *os.File, mode Mode) error {
	err := error(syscall.EINTR)
	for errors.Is(err, syscall.EINTR) {
		err = syscall.Flock(int(f.Fd()), int(mode))
	}
	if err != nil {
		return err
	}
	held, err := f.Stat()
	if err != nil {
		return err
	}
	if now, err := os.Stat(f.Name()); err != nil || !os.SameFile(held, now) {
		return fs.ErrNotExist
	}
	return nil
}
