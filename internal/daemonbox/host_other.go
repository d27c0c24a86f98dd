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

type door struct{ io.Closer }

func listen(*os.File, string) (*door, error)          { return nil, errors.ErrUnsupported }
func (*door) admit() (initclient.Link, hangUp, error) { return nil, nil, errors.ErrUnsupported }
