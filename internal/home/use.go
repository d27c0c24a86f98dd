package home

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"cordon/internal/flock"
)

const (
	// IncompleteMarker is in a home until its restore has ended.
	IncompleteMarker = ".restore-incomplete"
	// UseLock is held, shared, by each process that has written to the home.
	UseLock = "use.lock"
)

// Reasons why a home cannot be had.
var (
	ErrIncomplete = errors.New("its restore is still running, or was cut off")
	ErrInUse      = errors.New("a step, an agent, a chat or an MCP server is using Cordon's home")
)

// whole leaves a home that cannot be searched to fail where it is used.
func (h Home) whole() error {
	if _, err := os.Lstat(filepath.Join(h.Data, IncompleteMarker)); err == nil {
		return fmt.Errorf("%s cannot be Cordon's home: %w; delete that directory, and run `cordon backup restore` again", h.Data, ErrIncomplete)
	}
	return nil
}

// uses has this process's lock on each home, which lasts until it exits.
var uses struct {
	sync.Mutex
	locks map[string]*os.File
}

// use waits while another process is Alone. A home that cannot be locked is still usable, and Alone fails on it.
func (h Home) use() {
	uses.Lock()
	defer uses.Unlock()
	if uses.locks[h.Data] == nil {
		_, _ = h.lock(flock.Shared)
	}
}

func (h Home) lock(mode flock.Mode) (*os.File, error) {
	f := uses.locks[h.Data]
	if f == nil {
		// Not os.OpenFile, which spends several system calls on the poller.
		path := filepath.Join(h.Data, UseLock)
		fd, err := syscall.Open(path, syscall.O_RDWR|syscall.O_CREAT|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0o600)
		if err != nil {
			return nil, &os.PathError{Op: "open", Path: path, Err: err}
		}
		if f = os.NewFile(uintptr(fd), path); uses.locks == nil {
			uses.locks = map[string]*os.File{}
		}
		uses.locks[h.Data] = f
	}
	return f, flock.Change(f, mode)
}

// Alone runs do while no other process uses the home, which must exist. It fails with ErrInUse if one does.
// Those that start meanwhile wait.
func (h Home) Alone(do func() error) error {
	uses.Lock()
	f, err := h.lock(flock.Exclusive | flock.NoWait)
	uses.Unlock()
	if f != nil {
		defer func() { _ = flock.Change(f, flock.Shared) }()
	}
	if errors.Is(err, flock.ErrBusy) {
		return ErrInUse
	} else if err != nil {
		return err
	}
	return do()
}
