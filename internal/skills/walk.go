package skills

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"cordon/internal/fileview"
	"cordon/internal/rootfile"
)

// kind is what an entry is, in words.
type kind string

const (
	regular   kind = "a file"
	directory kind = "a directory"
	link      kind = "a symbolic link"
	special   kind = "a pipe, a socket or a device"
	hidden    kind = "hidden from steps, or unreadable"
)

// entry is what a walker meets, by its path from the start.
type entry struct {
	path       string
	kind       kind
	size       int64
	executable bool
	read       func() ([]byte, error) // works during the visit
}

// walker visits all that is below dir, in the order of a filetree.Tree, and follows no link there.
type walker func(ctx context.Context, dir string, visit func(entry) (enter bool, err error)) error

func (e entry) content(dir string) ([]byte, error) {
	if e.kind != regular {
		return nil, UnsafeFile.Errorf("%s is %s; a skill holds only plain files, so replace or remove it", path.Join(dir, e.path), e.kind)
	} else if e.size > maxFile {
		return nil, TooLarge.Errorf("%s is larger than %d MiB; split it, or leave it out", path.Join(dir, e.path), maxFile>>20)
	}
	data, err := e.read()
	if errors.Is(err, fs.ErrPermission) {
		err = UnsafeFile.Errorf("%s may not be read; change its mode, or remove it", path.Join(dir, e.path))
	}
	return data, err
}

// walkHost is the walker for a directory that no step of this workspace can write.
func walkHost(ctx context.Context, dir string, visit func(entry) (bool, error)) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var walk func(string) error
	walk = func(within string) error {
		found, err := fs.ReadDir(root.FS(), within)
		if err != nil {
			return err
		}
		for _, d := range found {
			e := entry{path: path.Join(within, d.Name()), kind: special}
			e.read = func() ([]byte, error) { return rootfile.Read(root, e.path, maxFile) }
			switch info, err := d.Info(); {
			case ctx.Err() != nil:
				return ctx.Err()
			case err != nil, info.IsDir() && !canList(root, e.path):
				e.kind = hidden
			case info.IsDir():
				e.kind = directory
			case info.Mode().IsRegular():
				e.kind, e.size, e.executable = regular, info.Size(), info.Mode()&0o100 != 0
			case info.Mode()&fs.ModeSymlink != 0:
				e.kind = link
			}
			enter, err := visit(e)
			if err == nil && enter && e.kind == directory {
				err = walk(e.path)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return walk(".")
}

func canList(root *os.Root, dir string) bool {
	sub, err := root.OpenRoot(dir)
	return err == nil && sub.Close() == nil
}

// walkView is the walker for the workspace, where a skill must not be a way to a file that a step may not read.
func walkView(view *fileview.View) walker {
	return func(ctx context.Context, dir string, visit func(entry) (bool, error)) error {
		var top string
		return view.Walk(ctx, dir, func(found *fileview.Entry) (bool, error) {
			if found.Depth == 0 {
				if top = found.Path; !found.IsDir() || found.Opaque {
					return false, BadCatalog.Errorf("%s is no directory that a step can read; name another with --catalog", dir)
				}
				return true, nil
			}
			e := entry{kind: special, size: found.Size, executable: found.Mode&0o100 != 0, read: func() ([]byte, error) {
				f, err := found.Open()
				if err != nil {
					return nil, err
				}
				defer f.Close()
				if f.Size > maxFile {
					return nil, fileview.ErrChanged
				}
				return io.ReadAll(f.Reader())
			}}
			switch e.path, _ = filepath.Rel(top, found.Path); { // both are from the workspace's top
			case found.Opaque:
				e.kind = hidden
			case found.IsDir():
				e.kind = directory
			case found.IsFile():
				e.kind = regular
			case found.IsLink():
				e.kind = link
			}
			return visit(e)
		})
	}
}
