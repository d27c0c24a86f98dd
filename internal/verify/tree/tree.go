// Package tree reads and writes, on the host, the files that a workspace itself names. A name cannot
// lead out of the workspace, into Git's directory or to a file that steps may not see.
package tree

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/google/renameio/v2"

	"cordon/internal/durable"
	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
)

const maxListing = 4096

var errLink = errors.New("it is a symbolic link, or lies below one")

// Tree is a workspace, or a version of it. Names start at its top, and errors do not repeat them.
type Tree struct {
	Dir            string   // canonical
	Hidden         []string // names
	HiddenPatterns []string
}

// resolve follows the links in name, as long as it ends inside the tree.
func (t Tree) resolve(name string) (string, error) {
	resolved, _, err := linkpath.ResolveFrom(t.Dir, filepath.Join(t.Dir, name))
	if err != nil {
		return "", plain(err)
	} else if !linkpath.Within(t.Dir, resolved) {
		return "", errors.New("a symbolic link leads out of the workspace")
	}
	actual := path.Clean("./" + strings.TrimPrefix(resolved, t.Dir))
	for _, name := range []string{name, actual} {
		if slices.Contains(strings.Split(strings.ToLower(name), "/"), ".git") {
			return "", errors.New("it is in Git's directory")
		}
		covers := func(hidden string) bool { return linkpath.Within(strings.ToLower(hidden), strings.ToLower(name)) }
		if slices.ContainsFunc(t.Hidden, covers) || Matches(t.HiddenPatterns, name) {
			return "", errors.New("it is hidden from steps")
		}
	}
	return actual, nil
}

// Matches reports whether one of policy's patterns covers name, or a directory above it.
func Matches(patterns []string, name string) bool {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if slices.ContainsFunc(patterns, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, name) }) {
			return true
		}
	}
	return false
}

// openDir follows no link, so a step that is running cannot redirect a name that was judged already.
func (t Tree) openDir(name string, create bool) (*os.Root, error) {
	dir, err := os.OpenRoot(t.Dir)
	for part := range strings.SplitSeq(name, "/") {
		if err != nil || part == "." {
			break
		}
		parent := dir
		if create {
			if err = parent.Mkdir(part, 0o777); errors.Is(err, fs.ErrExist) {
				err = nil
			}
		}
		if err == nil {
			dir, err = openChild(parent, part)
		}
		_ = parent.Close()
	}
	return dir, plain(err)
}

func openChild(parent *os.Root, name string) (*os.Root, error) {
	named, err := parent.Lstat(name)
	if err != nil {
		return nil, err
	} else if named.Mode()&fs.ModeSymlink != 0 {
		return nil, errLink
	} else if !named.IsDir() {
		return nil, syscall.ENOTDIR
	}
	dir, err := parent.OpenRoot(name + "/.") // which waits on no FIFO that has taken its place
	if err != nil {
		return nil, err
	}
	if opened, err := dir.Stat("."); err != nil || !os.SameFile(named, opened) {
		return nil, errors.Join(errLink, dir.Close())
	}
	return dir, nil
}

// Read returns a regular file of at most limit bytes.
func (t Tree) Read(name string, limit int64) ([]byte, error) {
	name, err := t.resolve(name)
	if err != nil {
		return nil, err
	}
	dir, err := t.openDir(path.Dir(name), false)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	f, err := rootfile.Open(dir, path.Base(name))
	if errors.Is(err, rootfile.ErrUnfit) {
		return nil, errors.New("it is not a regular file")
	} else if err != nil {
		return nil, plain(err)
	}
	defer f.Close()
	opened, openedErr := f.Stat()
	if named, err := dir.Lstat(path.Base(name)); err != nil || openedErr != nil || !os.SameFile(named, opened) {
		return nil, errors.New("it was replaced while it was read")
	} else if opened.Size() > limit {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	}
	data, err := io.ReadAll(io.LimitReader(f, opened.Size()))
	return data, plain(err)
}

// List returns a bounded number of a directory's entries, sorted.
func (t Tree) List(name string) ([]fs.DirEntry, error) {
	name, err := t.resolve(name)
	if err != nil {
		return nil, err
	}
	dir, err := t.openDir(name, false)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	f, err := dir.Open(".")
	if err != nil {
		return nil, plain(err)
	}
	defer f.Close()
	entries, err := f.ReadDir(maxListing)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, plain(err)
}

// Has reports whether a directory holds this name, even as a link that leads nowhere.
func (t Tree) Has(name string) bool {
	parent, err := t.resolve(path.Dir(name))
	if err == nil {
		_, err = os.Lstat(filepath.Join(t.Dir, parent, path.Base(name)))
	}
	return err == nil
}

// CheckDir says why name is no directory that a check can start in.
func (t Tree) CheckDir(name string) error {
	name, err := t.resolve(name)
	if err != nil {
		return err
	}
	dir, err := t.openDir(name, false)
	if err != nil {
		return err
	}
	return dir.Close()
}

// CheckWrite says why Write would refuse name.
func (t Tree) CheckWrite(name string) error {
	actual, err := t.resolve(name)
	if err == nil && actual != name {
		return errLink
	}
	return err
}

// Write replaces a file atomically, and makes the directories above it. It follows no link at all.
func (t Tree) Write(name string, data []byte) error {
	if err := t.CheckWrite(name); err != nil {
		return err
	}
	dir, err := t.openDir(path.Dir(name), true)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := renameio.WriteFile(path.Base(name), data, 0o666, renameio.WithRoot(dir)); err != nil {
		return durable.Explain(plain(err))
	}
	f, err := dir.Open(".")
	if err != nil {
		return plain(err)
	}
	return errors.Join(f.Sync(), f.Close())
}

func plain(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
