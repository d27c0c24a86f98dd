package snapshot

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"cordon/images"
	"cordon/images/internal/stream"
)

// fixedTime is every file's modification time: 2001-01-01. Some tools take zero
// for "missing", and zip cannot store a time before 1980.
const fixedTime = 978307200

// writeLayers stages one layer for each group, the base first.
func (p *plan) writeLayers(txn *images.Txn, progress images.Progress) ([]images.Descriptor, error) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(p.groups)), func(name string) bool { return name == baseLayer })
	names = slices.Insert(names, 0, baseLayer)
	var total int64
	for _, g := range p.groups {
		for _, e := range g.entries {
			if e.source != nil {
				total += e.source.Size()
			}
		}
	}
	meter := stream.NewMeter(p.ctx, progress, "copying", total)
	layers, errs := make([]images.Descriptor, len(names)), make([]error, len(names))
	slots := make(chan struct{}, runtime.GOMAXPROCS(0))
	var wg sync.WaitGroup
	for i, name := range names {
		wg.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			layers[i], errs[i] = txn.Write(images.MediaLayer, func(w io.Writer) error { return p.groups[name].write(w, meter) })
		})
	}
	wg.Wait()
	return layers, cmp.Or(errs...)
}

// layerWriter writes one group as a tar that depends only on paths and contents.
type layerWriter struct {
	*group
	tar    *tar.Writer
	dirs   map[string]bool
	inodes map[[2]uint64]string // the first name of each file that has several
	buffer []byte
}

func (g *group) write(out io.Writer, meter *stream.Meter) error {
	w := &layerWriter{group: g, tar: tar.NewWriter(out), dirs: map[string]bool{"/": true}, inodes: map[[2]uint64]string{}, buffer: make([]byte, sniffSize)}
	for _, path := range slices.Sorted(maps.Keys(g.entries)) {
		var err error
		switch e := g.entries[path]; {
		case e.source != nil:
			err = cmp.Or(w.copy(path, e.source), meter.Add(e.source.Size()))
		case e.link != "":
			err = w.header(path, tar.Header{Typeflag: tar.TypeSymlink, Linkname: e.link, Mode: 0o777})
		case e.data != nil:
			err = w.content(path, bytes.HasPrefix(e.data, []byte("#!")), int64(len(e.data)), e.data)
		default:
			err = w.dir(path)
		}
		if err != nil {
			return err
		}
	}
	return w.tar.Close()
}

func (w *layerWriter) dir(path string) error {
	if w.dirs[path] {
		return nil
	}
	w.dirs[path] = true
	return w.header(path, tar.Header{Typeflag: tar.TypeDir, Mode: 0o755})
}

func (w *layerWriter) header(path string, h tar.Header) error {
	if err := w.dir(filepath.Dir(path)); err != nil {
		return err
	}
	h.Name, h.ModTime = path[1:], time.Unix(fixedTime, 0)
	if h.Typeflag == tar.TypeDir {
		h.Name += "/"
	}
	return w.tar.WriteHeader(&h)
}

// content starts a regular file.
func (w *layerWriter) content(path string, executable bool, size int64, start []byte) error {
	if err := w.header(path, tar.Header{Typeflag: tar.TypeReg, Size: size, Mode: fileMode(executable)}); err != nil {
		return err
	}
	_, err := w.tar.Write(start)
	return err
}

func fileMode(executable bool) int64 {
	if executable {
		return 0o755
	}
	return 0o644
}

// open opens a planned file. A step may be rearranging the workspace meanwhile, so those cannot lead out of it.
func (w *layerWriter) open(path string) (*os.File, fs.FileInfo, error) {
	if !w.inWorkspace(path) {
		return openRegular(os.OpenFile, path)
	}
	root, err := os.OpenRoot(w.workspace)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = root.Close() }()
	return openRegular(root.OpenFile, path[len(w.workspace)+1:])
}

func (w *layerWriter) copy(path string, planned fs.FileInfo) error {
	f, info, err := w.open(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil // the caller's programs cannot be using it either
	}
	if err != nil {
		return fmt.Errorf("%w; if an installation is in progress, let it finish and try again", err)
	}
	defer func() { _ = f.Close() }()
	changed := fmt.Errorf("%s changed while it was being copied; try again", path)
	if !os.SameFile(planned, info) {
		return changed
	}
	start := w.buffer[:min(info.Size(), sniffSize)]
	if _, err := io.ReadFull(f, start); err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	bytecode := strings.HasSuffix(path, ".pyc")
	if holdsKey(path, start) || bytecode && !w.retime(path, start) {
		return nil
	}
	executable := info.Mode()&0o111 != 0
	if st := info.Sys().(*syscall.Stat_t); st.Nlink > 1 && !bytecode {
		inode := [2]uint64{uint64(st.Dev), st.Ino} //nolint:unconvert // Dev's type depends on the system
		if first, ok := w.inodes[inode]; ok {
			return w.header(path, tar.Header{Typeflag: tar.TypeLink, Linkname: first[1:], Mode: fileMode(executable)})
		}
		w.inodes[inode] = path
	}
	if err := w.content(path, executable, info.Size(), start); err != nil {
		return err
	}
	rest := info.Size() - int64(len(start))
	n, err := io.CopyBuffer(w.tar, io.LimitReader(f, rest), w.buffer)
	if err == nil && n != rest {
		return changed
	}
	return err
}

// retime keeps Python bytecode valid beside a source whose time becomes fixedTime.
// It reports false for stale bytecode, which must not come back to life.
func (w *layerWriter) retime(path string, header []byte) bool {
	if len(header) < 16 || string(header[2:4]) != "\r\n" {
		return true
	}
	source := strings.TrimSuffix(path, "c")
	cached := filepath.Base(filepath.Dir(path)) == "__pycache__"
	if cached {
		stem := filepath.Base(path)
		if i := strings.LastIndex(stem, ".cpython-"); i > 0 {
			stem = stem[:i]
		} else {
			stem, _, _ = strings.Cut(stem, ".")
		}
		source = filepath.Join(prefixOf(path), stem+".py")
	}
	info, err := os.Stat(source)
	if err != nil {
		return !cached // without a source, only the older layout is imported
	}
	order, stamp := binary.LittleEndian, header[4:]
	// Python 3.7 put a word of flags first. CPython's older magic numbers lie outside this range, and PyPy's below it.
	if magic := order.Uint16(header); magic >= 3392 && magic < 20000 || magic < 3000 {
		if order.Uint32(stamp)&1 != 0 {
			return true // checked by hash, not by time
		}
		stamp = header[8:]
	}
	if order.Uint32(stamp) != uint32(info.ModTime().Unix()) {
		return false
	}
	order.PutUint32(stamp, fixedTime)
	return true
}
