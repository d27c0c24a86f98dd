//go:build !linux

package daemonbox

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"cordon/internal/initclient"
	"cordon/sandbox"
)

// serverUID is that of the daemon in its virtual machine, which shows a box the caller's files as its own.
func serverUID(context.Context, string) (int, error) { return 0, nil }

// identify gives no identity, since the box's kernel would see another.
func identify(name string) (identity, error) {
	if resolved, err := filepath.EvalSymlinks(name); err == nil && resolved != name {
		return identity{}, &fs.PathError{Op: "open", Path: name, Err: errLink}
	}
	info, err := os.Lstat(name)
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		err = &fs.PathError{Op: "open", Path: name, Err: errLink}
	}
	return identity{isDir: err == nil && info.IsDir()}, err
}

var errRoot = errors.New("a step never runs as the host's root, and only Linux can map root's files to another user; run Cordon as an ordinary user")

type mapper struct{}

func newMapper(_, _ string) (*mapper, error)        { return nil, errRoot }
func (*mapper) mount(sandbox.Mount) (string, error) { return "", errRoot }
func (*mapper) Close()                              {}
func unmap(string) error                            { return nil }

type door struct{ io.Closer }

func listen(*os.File, string) (*door, error)          { return nil, errors.ErrUnsupported }
func (*door) admit() (initclient.Link, hangUp, error) { return nil, nil, errors.ErrUnsupported }
