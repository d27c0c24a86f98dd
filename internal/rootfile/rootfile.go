// Package rootfile reads files that a step may have written: it waits on no FIFO and fills no memory.
package rootfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
)

// ErrUnfit means that a file is not a regular one, or is larger than the caller's limit.
var ErrUnfit = errors.New("not a regular file of a usable size")

const flags = os.O_RDONLY | syscall.O_NONBLOCK | syscall.O_NOCTTY

// Open opens a regular file below root.
func Open(root *os.Root, name string) (*os.File, error) {
	return regular(root.OpenFile(name, flags, 0))
}

// OpenPath opens a regular file wherever its links lead.
func OpenPath(name string) (*os.File, error) { return regular(os.OpenFile(name, flags, 0)) }

// Read returns the content, never nil, of a regular file of at most limit bytes below root.
func Read(root *os.Root, name string, limit int64) ([]byte, error) {
	f, err := Open(root, name)
	if err != nil {
		return nil, err
	}
	return readAll(f, limit)
}

// ReadPath is Read for a file wherever its links lead.
func ReadPath(name string, limit int64) ([]byte, error) {
	f, err := OpenPath(name)
	if err != nil {
		return nil, err
	}
	return readAll(f, limit)
}

func regular(f *os.File, err error) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(fmt.Errorf("%s: %w", f.Name(), ErrUnfit), err, f.Close())
	}
	return f, nil
}

func readAll(f *os.File, limit int64) ([]byte, error) {
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > limit {
		return nil, fmt.Errorf("%s: %w (the limit is %d MiB)", f.Name(), ErrUnfit, limit>>20)
	}
	data := make([]byte, info.Size())
	n, err := io.ReadFull(f, data)
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		err = nil // it shrank meanwhile
	}
	return data[:n], err
}

// Absent reports whether err means that nothing is at a path.
func Absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
