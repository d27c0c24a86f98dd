package unpack

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	archive "github.com/moby/go-archive"

	"cordon/images/internal/stream"
)

// budget is what is left of one image's limits.
type budget struct{ bytes, entries int64 }

func (b *budget) spend(size int64) error {
	if size > b.bytes {
		return fmt.Errorf("the image unpacks to more than the limit of %d GiB", stream.MaxBytes>>30)
	}
	if b.entries == 0 {
		return fmt.Errorf("the image has more than the limit of %d entries", stream.MaxEntries)
	}
	b.bytes -= size
	b.entries--
	return nil
}

// filter is a tar stream that holds only the harmless part of a layer.
//
// It works on demand and the unpacker never reads ahead, so the tree on disk
// is complete up to the entry in hand. That lets it resolve each entry's
// directory as a process inside the image would, and pass on a name without links.
type filter struct {
	in   *tar.Reader
	tree string
	left *budget

	headers bytes.Buffer // encoded and not yet read
	body    int64        // bytes of the current file still to pass on
	padding int64

	dirs    map[string]bool // real directories that this layer has named
	written map[string]bool // whiteouts apply only to lower layers
	dropped map[string]bool // special files, whose hard links go too
}

func newFilter(in *tar.Reader, tree string, left *budget) *filter {
	return &filter{in: in, tree: tree, left: left, dirs: map[string]bool{}, written: map[string]bool{}, dropped: map[string]bool{}}
}

func (f *filter) Read(p []byte) (int, error) {
	for {
		switch {
		case f.headers.Len() > 0:
			return f.headers.Read(p)
		case f.body > 0:
			n, err := io.ReadFull(f.in, p[:min(int64(len(p)), f.body)])
			f.body -= int64(n)
			return n, err
		case f.padding > 0:
			n := min(int64(len(p)), f.padding)
			clear(p[:n])
			f.padding -= n
			return int(n), nil
		}
		h, err := f.in.Next()
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // place judges names
			return 0, err
		}
		if err := f.entry(h); err != nil {
			return 0, fmt.Errorf("entry %q: %w", h.Name, err)
		}
	}
}

func (f *filter) entry(h *tar.Header) error {
	if err := f.left.spend(max(h.Size, 0)); err != nil {
		return err
	}
	if h.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name, err := f.place(h.Name)
	if err != nil || name == "." {
		return err
	}
	dir, base := path.Dir(name), path.Base(name)
	if strings.Contains("/"+dir, "/"+archive.WhiteoutPrefix) ||
		strings.HasPrefix(base, archive.WhiteoutMetaPrefix) && base != archive.WhiteoutOpaqueDir {
		return nil // another file system's bookkeeping
	}
	if hidden, ok := strings.CutPrefix(base, archive.WhiteoutPrefix); ok {
		return f.whiteout(name, hidden)
	}
	out := &tar.Header{Typeflag: h.Typeflag, Name: name, Mode: h.Mode&0o777 | 0o400, ModTime: h.ModTime}
	switch h.Typeflag {
	case tar.TypeDir:
		out.Mode = h.Mode&0o1777 | 0o700
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		out.Typeflag, out.Size = tar.TypeReg, h.Size
	case tar.TypeSymlink:
		out.Linkname = h.Linkname
	case tar.TypeLink:
		if out.Linkname, err = f.place(h.Linkname); err != nil || out.Linkname == name {
			return err
		}
		if f.dropped[out.Linkname] {
			return f.drop(name)
		}
		// A link's header must not change the file that it names.
		info, err := os.Lstat(filepath.Join(f.tree, out.Linkname))
		if err != nil || info.IsDir() {
			return fmt.Errorf("it is a hard link to %q, which is not a file in the image", h.Linkname)
		}
		out.Mode, out.ModTime = int64(info.Mode().Perm()), info.ModTime()
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		return f.drop(name)
	default:
		return fmt.Errorf("its type %q is unknown", h.Typeflag)
	}
	return f.emit(out)
}

// place returns the root-relative name for an entry, with the links in its directory resolved inside the tree.
func (f *filter) place(name string) (string, error) {
	name = path.Clean(strings.TrimLeft(name, "/"))
	if !filepath.IsLocal(name) {
		return "", errors.New("it leads outside the image's root")
	}
	dir := path.Dir(name)
	if dir == "." || f.dirs[dir] {
		return name, nil
	}
	resolved, err := securejoin.SecureJoin(f.tree, dir)
	if err != nil {
		return "", err
	}
	return path.Join(".", resolved[len(f.tree):], path.Base(name)), nil
}

func (f *filter) whiteout(name, hidden string) error {
	if hidden == "" || hidden == "." || hidden == ".." {
		return errors.New("it is a whiteout of no file")
	}
	dir := path.Dir(name)
	if info, err := os.Lstat(filepath.Join(f.tree, dir)); path.Base(name) != archive.WhiteoutOpaqueDir && (err != nil || !info.IsDir()) {
		return nil
	}
	if target := path.Join(dir, hidden); f.written[target] {
		if info, err := os.Lstat(filepath.Join(f.tree, target)); err != nil || !info.IsDir() {
			return nil
		}
		// This layer made the directory anew: only what lower layers put there goes.
		name = path.Join(target, archive.WhiteoutOpaqueDir)
	}
	return f.emit(&tar.Header{Typeflag: tar.TypeReg, Name: name})
}

// drop leaves out a special file, but still removes whatever it replaced.
func (f *filter) drop(name string) error {
	f.dropped[name] = true
	if f.dirs[name] {
		clear(f.dirs)
	}
	return f.emit(&tar.Header{Typeflag: tar.TypeReg, Name: path.Join(path.Dir(name), archive.WhiteoutPrefix+path.Base(name))})
}

// emit queues a header after those of its missing parents. Left implied, a parent
// would get its mode from the umask, and a later opaque whiteout would remove it.
func (f *filter) emit(h *tar.Header) error {
	if dir := path.Dir(h.Name); dir != "." && !f.dirs[dir] {
		if err := f.left.spend(0); err != nil {
			return err
		}
		parent := &tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755, ModTime: time.Unix(1, 0)}
		if info, err := os.Lstat(filepath.Join(f.tree, dir)); err == nil && info.IsDir() {
			if parent, err = tar.FileInfoHeader(info, ""); err != nil {
				return err
			}
			parent = &tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: parent.Mode & 0o1777, ModTime: parent.ModTime}
		}
		if err := f.emit(parent); err != nil {
			return err
		}
	}
	if h.Typeflag == tar.TypeDir {
		f.dirs[h.Name] = true
	} else if f.dirs[h.Name] {
		clear(f.dirs) // a directory is being replaced, with all that lies below it
	}
	f.written[h.Name] = true
	delete(f.dropped, h.Name)
	f.body, f.padding = h.Size, -h.Size&511
	h.Format = tar.FormatGNU // takes any name, size and time
	return tar.NewWriter(&f.headers).WriteHeader(h)
}
