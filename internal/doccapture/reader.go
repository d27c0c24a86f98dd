package doccapture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"

	"golang.org/x/sys/unix"

	"cordon/internal/fileview"
	"cordon/internal/shield"
	"cordon/runner"
)

var errTooLarge = errors.New("it is larger than docs.max_context_bytes")

// reader reads eligible files, and no others.
type reader struct {
	*runner.Files
	screen  *shield.Screen
	maxSize int64
}

// walk is View.Walk over what is eligible by name and kind. It comes from the top, so that it passes no link and nothing that Git ignores.
func (r reader) walk(ctx context.Context, name string, visit func(*fileview.Entry) (enter bool, err error)) error {
	found := false
	err := r.WalkDown(ctx, name, func(e *fileview.Entry) (bool, error) {
		onTheWay := within(e.Path, name)
		switch excluded := checkEntry(e); {
		case excluded != nil && onTheWay:
			return false, excluded
		case excluded != nil:
			return false, nil //nolint:nilerr // a listing passes over it
		case onTheWay && e.Path != name:
			return true, nil
		}
		found = true
		return visit(e)
	})
	if err == nil && !found {
		return fs.ErrNotExist
	}
	return err
}

func checkEntry(e *fileview.Entry) error {
	switch {
	case e.Opaque:
		return errors.New("it is hidden")
	case e.Ignored:
		return errors.New("it is ignored by Git")
	case !e.IsDir() && !e.IsFile():
		return errors.New("it is a link or a special file, or lies behind one")
	}
	return checkName(e.Path, e.IsDir())
}

// load returns the whole text of a file.
func (r reader) load(ctx context.Context, name string) (text string, err error) {
	err = r.walk(ctx, name, func(e *fileview.Entry) (_ bool, err error) {
		text, err = r.text(e)
		return false, err
	})
	return text, err
}

func (r reader) text(e *fileview.Entry) (string, error) {
	f, err := e.Open()
	if err != nil {
		return "", err
	}
	defer f.Close()
	var st unix.Stat_t
	if f.Size > r.maxSize {
		return "", errTooLarge
	} else if err := unix.Lstat(filepath.Join(cmp.Or(r.Stage, r.Git.Root), f.Path), &st); err != nil || st.Ino != f.Stamp.Inode {
		return "", fileview.ErrChanged
	} else if st.Nlink > 1 {
		return "", errors.New("it is a hard link")
	}
	data, err := io.ReadAll(f.Reader())
	if err != nil {
		return "", err
	}
	return string(data), checkText(string(data), r.screen)
}

// list names what is eligible among the first entries of a directory.
func (r reader) list(ctx context.Context, dir string) (lines []string, err error) {
	seen := 0
	err = r.walk(ctx, dir, func(e *fileview.Entry) (bool, error) {
		if e.Path == dir && !e.IsDir() {
			return false, unix.ENOTDIR
		} else if e.Path == dir {
			return true, nil
		}
		if seen++; seen == maxEntries+1 {
			lines = append(lines, fmt.Sprintf("[only the first %d entries are listed]", maxEntries))
		} else if seen <= maxEntries && e.IsDir() {
			lines = append(lines, fmt.Sprintf("%q", e.Path+"/"))
		} else if seen <= maxEntries {
			if text, err := r.text(e); err == nil {
				lines = append(lines, fmt.Sprintf("%q, %d bytes", e.Path, len(text)))
			}
		}
		return false, nil
	})
	return lines, err
}
