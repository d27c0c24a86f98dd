package backup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"cordon/internal/nolink"
	"cordon/internal/rootfile"
)

// deepest is the most directories that a file of a backup lies in.
const deepest = 4

var errSpecial = errors.New("it is a link or a special file")

// unwritten is a failure at the destination. Any other failure to copy is damage at the source.
type unwritten struct{ error }

func (u unwritten) Unwrap() error { return u.error }

func explain(err error) error {
	if noRoom(err) {
		return fmt.Errorf("%w; the destination's disk is full or takes no file that large, so free some space or choose another", err)
	} else if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return fmt.Errorf("%w; name a directory that you may use", err)
	}
	return err
}

// stream copies from r until it ends or ctx does, and tells tick of each part.
func stream(ctx context.Context, to io.Writer, r io.Reader, buffer []byte, tick func(n int)) error {
	for ctx.Err() == nil {
		n, err := r.Read(buffer)
		if _, err := to.Write(buffer[:n]); err != nil {
			return unwritten{err}
		}
		if tick(n); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// newFile makes a private file, and has fill write it.
func newFile(name string, fill func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return unwritten{err}
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return unwritten{err}
	}
	err = fill(f)
	if closeErr := f.Close(); err == nil && closeErr != nil {
		return unwritten{closeErr}
	}
	return err
}

// file is a regular file in a tree. It can be read only during its turn.
type file struct {
	path string
	size int64
	dir  nolink.Dir
}

// digest reads the file once, into to as well.
func (f file) digest(ctx context.Context, to io.Writer, buffer []byte, tick func(int)) (string, error) {
	opened, err := f.dir.Open(path.Base(f.path))
	if err != nil {
		return "", err
	}
	defer opened.Close()
	sum := sha256.New()
	err = stream(ctx, io.MultiWriter(sum, to), io.NewSectionReader(opened, 0, f.size), buffer, tick)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// order is that of a walk, and of a manifest.
func order(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) }

// tree gives the files of the backup in dir, but for its manifest. It follows no link, and ends at an error.
func tree(dir string) iter.Seq2[file, error] {
	return func(yield func(file, error) bool) {
		top, err := nolink.Open(dir)
		if err == nil {
			defer top.Close()
			err = walk(top, "", yield)
		}
		if err != nil && !errors.Is(err, fs.SkipAll) {
			yield(file{}, err)
		}
	}
}

func walk(dir nolink.Dir, prefix string, yield func(file, error) bool) error {
	names, err := dir.Names()
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		st, err := dir.Stat(name)
		switch form := st.Mode & syscall.S_IFMT; {
		case err != nil, prefix+name == manifestFile, prefix+name == pendingManifest:
		case form == syscall.S_IFREG:
			if !yield(file{prefix + name, st.Size, dir}, nil) {
				err = fs.SkipAll
			}
		case form != syscall.S_IFDIR:
			err = fmt.Errorf("%s%s: %w, which no backup holds", prefix, name, errSpecial)
		case strings.Count(prefix, "/") == deepest:
			err = fmt.Errorf("%s%s is not in its manifest", prefix, name)
		default:
			var sub nolink.Dir
			if sub, err = dir.Sub(name); err == nil {
				err = walk(sub, prefix+name+"/", yield)
				sub.Close()
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// items gives do the path of each item of a kind in a home's directory, with any reason why that is no item.
// Like Cordon itself, it follows a link at the top, and none below. A name with a dot first is a temporary one.
func (k kind) items(dir string, do func(item string, unfit error) error) error {
	var visit func(item string, mode fs.FileMode, depth int) error
	visit = func(item string, mode fs.FileMode, depth int) error {
		switch wantDir := depth > 0 || k.files != nil; {
		case !mode.IsDir() && !mode.IsRegular():
			return do(item, errSpecial)
		case mode.IsDir() != wantDir, !fs.ValidPath(item):
			return do(item, errors.New("nothing like it belongs there"))
		case depth == 0:
			return do(item, nil)
		}
		entries, err := os.ReadDir(filepath.Join(dir, item))
		if err != nil && !rootfile.Absent(err) {
			return do(item, err)
		}
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), ".") {
				if err := visit(item+"/"+entry.Name(), entry.Type(), depth-1); err != nil {
					return err
				}
			}
		}
		return nil
	}
	top := filepath.Join(dir, k.top)
	if _, err := os.Lstat(top); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	info, err := os.Stat(top)
	if err != nil {
		return do(k.top, err)
	}
	return visit(k.top, info.Mode(), k.depth)
}

// each is items with progress.
func (k kind) each(dir, stage string, o Options, do func(item string, unfit error) error) error {
	var done, total int64
	_ = k.items(dir, func(string, error) error { total++; return nil })
	return k.items(dir, func(item string, unfit error) error {
		o.progress(stage+" "+k.name, done, total)
		done++
		return do(item, unfit)
	})
}
