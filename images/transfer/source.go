package transfer

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"syscall"

	"cordon/images"
	"cordon/images/internal/stream"
)

var errTooLarge = advised{fmt.Errorf("it is over the limit of %d GiB or %d entries; import a smaller image", stream.MaxBytes>>30, stream.MaxEntries)}

// source is a directory or an archive. No name leads out of it.
type source interface {
	has(name string) bool
	open(name string) (r io.ReadCloser, size int64, err error)
	close()
}

// openSource reads a plain file in place. Anything else is staged first, since an archive's index may come last.
func openSource(ctx context.Context, txn *images.Txn, r io.Reader, progress images.Progress) (source, error) {
	var size int64
	f, _ := r.(*os.File)
	if f != nil {
		info, err := f.Stat()
		if err != nil {
			return nil, err
		}
		if info.IsDir() {
			root, err := os.OpenRoot(f.Name())
			return dirSource{root}, err
		}
		if at, err := f.Seek(0, io.SeekCurrent); err == nil && at == 0 && info.Mode().IsRegular() {
			size = info.Size()
		}
	}
	plain, format, err := stream.Decompress(stream.NewMeter(ctx, progress, "reading", size).Reader(r))
	if err != nil {
		return nil, err
	}
	defer func() { _ = plain.Close() }()
	t := &tarSource{file: f, size: size}
	if size == 0 || format != "" {
		if t.spooled, err = txn.Put(images.MediaLayer, io.LimitReader(plain, stream.MaxBytes+1)); err != nil {
			return nil, err
		}
		if t.file, err = os.Open(txn.BlobPath(t.spooled.Digest)); err != nil {
			return nil, err
		}
		t.size = t.spooled.Size
	}
	if err := t.scan(); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

type dirSource struct{ root *os.Root }

func (d dirSource) close() { _ = d.root.Close() }

func (d dirSource) has(name string) bool {
	_, err := d.root.Stat(name)
	return err == nil
}

func (d dirSource) open(name string) (io.ReadCloser, int64, error) {
	f, err := d.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if os.IsNotExist(err) {
		return nil, 0, missing(name)
	}
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() {
		_ = f.Close()
		return nil, 0, fmt.Errorf("%q is not a regular file", name)
	}
	return f, info.Size(), nil
}

func missing(name string) error { return fmt.Errorf("%q is missing", name) }

// tarSource gives random access to an uncompressed tar.
type tarSource struct {
	file       *os.File
	size       int64
	spooled    images.Descriptor // set if file is a staged blob
	members    map[string]member
	imageParts bool // it has files that only an image archive would
}

type member struct {
	offset, size int64
	link         string
}

func (t *tarSource) close() {
	if t.spooled.Digest != "" {
		_ = t.file.Close()
	}
}

func (t *tarSource) scan() error {
	if t.size > stream.MaxBytes {
		return errTooLarge
	}
	t.members = map[string]member{}
	section := &endWatcher{SectionReader: io.NewSectionReader(t.file, 0, t.size)}
	in := tar.NewReader(section)
	for count := 0; ; count++ {
		h, err := in.Next()
		switch {
		case err == io.EOF && count == 0:
			return errors.New("it is empty")
		case err == io.EOF && section.ranOut:
			return errors.New("it is truncated: the end-of-archive marker is missing")
		case err == io.EOF:
			return nil
		case count == 0 && err != nil && (t.size < 512 || errors.Is(err, tar.ErrHeader)):
			return advised{errors.New("it is not a tar archive; give an OCI layout, the output of `docker save`, or a root filesystem tar")}
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return err
		case count == stream.MaxEntries:
			return errTooLarge
		}
		offset, _ := section.Seek(0, io.SeekCurrent)
		name := path.Clean(strings.TrimLeft(h.Name, "/"))
		if strings.Count(name, "/") > 2 {
			continue // no image format has files this deep
		}
		t.imageParts = t.imageParts || isImagePart(name)
		switch h.Typeflag {
		case tar.TypeReg:
			t.members[name] = member{offset: offset, size: h.Size}
		case tar.TypeSymlink:
			t.members[name] = member{link: path.Join(path.Dir(name), h.Linkname)}
		case tar.TypeLink:
			t.members[name] = member{link: path.Clean(h.Linkname)}
		}
	}
}

// isImagePart keeps an image archive with a damaged index from passing for a root filesystem.
func isImagePart(name string) bool {
	stem := strings.TrimPrefix(name, "sha256:")
	if i := strings.IndexAny(stem, "./"); i >= 0 {
		stem = stem[:i]
	}
	return name == "oci-layout" || strings.HasPrefix(name, "blobs/sha256/") || images.IsDigest("sha256:"+stem)
}

func (t *tarSource) has(name string) bool {
	_, ok := t.members[name]
	return ok
}

func (t *tarSource) open(name string) (io.ReadCloser, int64, error) {
	m, ok := t.members[path.Clean(name)]
	for hops := 0; ok && m.link != "" && hops < 8; hops++ {
		m, ok = t.members[m.link]
	}
	if !ok || m.link != "" {
		return nil, 0, missing(name)
	}
	return io.NopCloser(io.NewSectionReader(t.file, m.offset, m.size)), m.size, nil
}

// endWatcher notices a read that finds nothing. A whole archive never causes one,
// because the tar reader stops at the end marker; without the marker it just reports the end.
type endWatcher struct {
	*io.SectionReader
	ranOut bool
}

func (w *endWatcher) Read(p []byte) (int, error) {
	n, err := w.SectionReader.Read(p)
	w.ranOut = w.ranOut || n == 0 && len(p) > 0
	return n, err
}
