package fileview

import (
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

	"cordon/internal/filetree"
	"cordon/internal/nolink"
)

// MaxSize is the largest file that is read whole, or written.
const MaxSize = 64 << 20

// What a path may be instead of a file that can be read whole.
var (
	ErrDirectory = errors.New("it is a directory")
	ErrSpecial   = errors.New("it is a pipe, a socket or a device, and not a file")
	ErrTooLarge  = fmt.Errorf("it is larger than the limit of %d MiB", MaxSize>>20)
)

// File is a regular file, open for reading. The caller closes it.
type File struct {
	filetree.Entry // its Path has the links resolved
	file           nolink.File
}

// Reader reads no further than the size that the file had when it was opened.
func (f *File) Reader() *io.SectionReader { return io.NewSectionReader(f.file, 0, f.Size) }

// Close closes the file.
func (f *File) Close() { _ = f.file.Close() }

func (f *File) all(limit int64) ([]byte, error) {
	if f.Size > limit {
		return nil, ErrTooLarge
	}
	data := make([]byte, f.Size)
	n, err := f.file.ReadAt(data, 0)
	if errors.Is(err, io.EOF) {
		err = nil // it shrank meanwhile
	}
	return data[:n], err
}

// Open opens the file at a path, from the top of the workspace or absolute.
func (v *View) Open(name string) (*File, error) {
	r, err := v.locate(name)
	if err != nil {
		return nil, err
	}
	defer r.close()
	f, err := r.open()
	return f, about(name, err)
}

// Read returns the content of a file of at most MaxSize. The error for a missing one is fs.ErrNotExist.
func (v *View) Read(name string) ([]byte, error) {
	f, err := v.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := f.all(MaxSize)
	return data, about(name, err)
}

// open opens the end of the route, and judges again what it has opened.
func (r *route) open() (*File, error) {
	h := r.end()
	switch {
	case h.Mode == 0:
		return nil, unix.ENOENT
	case h.IsDir():
		return nil, ErrDirectory
	case !h.IsFile():
		return nil, ErrSpecial
	}
	file, err := r.parent().dir.Open(h.name())
	if errors.Is(err, unix.ELOOP) {
		return nil, ErrChanged
	} else if err != nil {
		return nil, err
	}
	st, err := file.Stat()
	switch h.describe(st); {
	case err != nil:
	case !h.IsFile():
		err = ErrChanged
	case !r.permits(&st, mayRead):
		err = unix.EACCES
	default:
		if err = r.visible(h); err == nil {
			err = r.steady()
		}
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return &File{h.Entry, file}, nil
}
