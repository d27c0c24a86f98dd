package transfer

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"github.com/moby/go-archive"

	"cordon/images"
	"cordon/images/internal/stream"
)

// WriteOpening writes a layer that makes the image, to any user of an engine that keeps owners and modes, what
// its unpacked root is to a step: all of it readable, with no device, pipe or file capability.
// It writes nothing if the image is so already.
func WriteOpening(ctx context.Context, s *images.Store, image *images.Image, w io.Writer, progress images.Progress) error {
	c, err := images.Load(s, image.Digest)
	if err != nil {
		return images.BlobDamage(image.Digest, err)
	}
	var size int64
	for _, d := range c.Manifest.Layers {
		size += d.Size
	}
	// A later layer may have replaced one of these. The unpacked root says what is there in the end.
	suspects, meter := map[string]bool{}, stream.NewMeter(ctx, progress, "checking modes", size)
	for _, d := range c.Manifest.Layers {
		if err := findClosed(s, d, meter, suspects); err != nil {
			return cmp.Or(ctx.Err(), images.BlobDamage(image.Digest, err))
		}
	}
	entries := map[string]bool{}
	for name, special := range suspects {
		dir, err := securejoin.SecureJoin(image.RootFS, path.Dir(name))
		if info, statErr := os.Lstat(dir); err != nil || statErr != nil || !info.IsDir() {
			continue
		}
		if name = path.Join("/", dir[len(image.RootFS):], path.Base(name)); !special {
			if _, err := os.Lstat(image.RootFS + name); err != nil {
				continue
			}
		}
		for ; name != "/"; name = path.Dir(name) { // an engine would make up the modes of parents
			entries[name] = true
		}
	}
	if len(entries) == 0 {
		return nil
	}
	out := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if err := cmp.Or(ctx.Err(), writeOpen(out, image.RootFS, name)); err != nil {
			return err
		}
	}
	return out.Close()
}

// findClosed adds the names that some user cannot use as their owner can. Those of devices and pipes are true.
func findClosed(s *images.Store, d images.Descriptor, meter *stream.Meter, found map[string]bool) error {
	blob, err := s.OpenBlob(d.Digest)
	if err != nil {
		return err
	}
	defer blob.Close()
	plain, _, err := stream.Decompress(meter.Reader(blob))
	if err != nil {
		return err
	}
	defer plain.Close()
	for in := tar.NewReader(plain); ; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return err
		}
		name, mode := path.Join("/", h.Name), h.FileInfo().Mode()
		special := mode&(fs.ModeDevice|fs.ModeNamedPipe) != 0
		_, linksToOne := found[path.Join("/", h.Linkname)]
		switch {
		case h.Typeflag == tar.TypeSymlink, h.Typeflag == tar.TypeXGlobalHeader, strings.HasPrefix(path.Base(name), archive.WhiteoutPrefix):
		case special, mode.Perm() != opened(mode), h.PAXRecords["SCHILY.xattr.security.capability"] != "", h.Typeflag == tar.TypeLink && linksToOne:
			found[name] = found[name] || special || h.Typeflag == tar.TypeLink && found[path.Join("/", h.Linkname)]
		}
	}
}

func opened(mode fs.FileMode) fs.FileMode {
	if mode.IsDir() || mode&0o100 != 0 {
		return mode.Perm() | 0o555
	}
	return mode.Perm() | 0o444
}

// writeOpen archives one entry of the unpacked root, or its absence.
func writeOpen(out *tar.Writer, root, name string) error {
	h := &tar.Header{Typeflag: tar.TypeReg, Name: name[1:], ModTime: time.Unix(0, 0)}
	info, err := os.Lstat(root + name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		h.Name = path.Join(path.Dir(h.Name), archive.WhiteoutPrefix+path.Base(name))
		return out.WriteHeader(h)
	case err != nil || info.Mode().Type() == fs.ModeSymlink:
		return err
	case info.IsDir():
		h.Typeflag, h.Name, h.Mode = tar.TypeDir, h.Name+"/", int64(opened(info.Mode()))
		return out.WriteHeader(h)
	}
	file, err := os.Open(root + name)
	if err != nil {
		return err
	}
	defer file.Close()
	h.Mode, h.Size, h.ModTime = int64(opened(info.Mode())), info.Size(), info.ModTime() // Python's caches go by the time
	if err = out.WriteHeader(h); err == nil {
		_, err = io.Copy(out, file)
	}
	return err
}
