package transfer

import (
	"archive/tar"
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"
	"sync"
	"time"

	"cordon/images"
	"cordon/images/internal/stream"
)

// Export writes the image to w as an OCI archive that `docker load` also reads.
// Importing it gives the same digest. After an error, w holds no complete archive.
func Export(ctx context.Context, s *images.Store, digest string, w io.Writer, progress images.Progress) error {
	return ExportAs(ctx, s, digest, "", nil, w, progress)
}

// ExportAs is Export with name, unless it is empty, in place of the image's own names, and as Extend makes it unless top is nil.
func ExportAs(ctx context.Context, s *images.Store, digest, name string, top *TopLayer, w io.Writer, progress images.Progress) error {
	held, err := s.Hold(digest)
	if err != nil {
		return err
	}
	defer func() { _ = held.Close() }()
	info, err := s.Inspect(held.Descriptor.Digest)
	if err != nil {
		return err
	}
	if name != "" {
		info.Names = []string{name}
	}
	source, contents := images.Source(s), held.Contents
	if top != nil {
		if source, contents, err = Extend(s, contents, *top); err != nil {
			return err
		}
		info.Size += top.Size
	}
	meter := stream.NewMeter(ctx, progress, "exporting", info.Size)
	out := &output{w: w}
	buffered := bufio.NewWriterSize(out, 256<<10)
	err = writeArchive(tar.NewWriter(buffered), source, contents, info.Names, meter)
	if err == nil {
		err = buffered.Flush()
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case out.failed:
		return fmt.Errorf("export image %s: %w; make room at the destination, or choose another", images.Short(info.Digest), err)
	}
	return images.BlobDamage(info.Digest, err)
}

// output tells the destination's failures from the store's.
type output struct {
	w      io.Writer
	failed bool
}

func (o *output) Write(p []byte) (int, error) {
	n, err := o.w.Write(p)
	o.failed = o.failed || err != nil
	return n, err
}

func writeArchive(out *tar.Writer, s images.Source, c *images.Contents, names []string, meter io.Writer) error {
	header := func(name string, size int64) error {
		h := &tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o644, ModTime: time.Unix(0, 0)}
		if strings.HasSuffix(name, "/") {
			h.Typeflag, h.Mode = tar.TypeDir, 0o755
		}
		return out.WriteHeader(h)
	}
	index, saved := describe(c, names)
	for _, doc := range []struct {
		name  string
		value any
	}{{"oci-layout", json.RawMessage(images.LayoutMarker)}, {"index.json", index}, {dockerIndex, []savedImage{saved}}} {
		data, err := json.Marshal(doc.value)
		if err == nil {
			err = header(doc.name, int64(len(data)))
		}
		if err == nil {
			_, err = out.Write(data)
		}
		if err != nil {
			return err
		}
	}
	for _, dir := range []string{"blobs/", "blobs/sha256/"} {
		if err := header(dir, 0); err != nil {
			return err
		}
	}
	done := map[string]bool{}
	for _, d := range c.Blobs() {
		if done[d.Digest] {
			continue
		}
		done[d.Digest] = true
		if err := header(blobName(d.Digest), d.Size); err != nil {
			return err
		}
		if err := images.CopyBlob(io.MultiWriter(out, meter), s, d); err != nil {
			return err
		}
	}
	return out.Close()
}

// dockerTag matches the names that Docker accepts. It refuses a whole archive for any other.
var dockerTag = sync.OnceValue(func() *regexp.Regexp {
	const part = `[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*`
	return regexp.MustCompile(`^([a-z0-9]+([.-][a-z0-9]+)*:[0-9]+/)?` + part + `(/` + part + `)*:\w[\w.-]{0,127}$`)
})

// describe lists the image in both formats.
func describe(c *images.Contents, names []string) (images.Index, savedImage) {
	index := images.Index{SchemaVersion: 2, MediaType: images.MediaIndex}
	saved := savedImage{Config: blobName(c.Manifest.Config.Digest), Layers: []string{}}
	for _, d := range c.Manifest.Layers {
		saved.Layers = append(saved.Layers, blobName(d.Digest))
	}
	for _, name := range names {
		d := c.Descriptor
		d.Annotations = map[string]string{images.AnnotationName: name}
		index.Manifests = append(index.Manifests, d)
		if !strings.Contains(path.Base(name), ":") {
			name += ":latest"
		}
		if dockerTag().MatchString(name) {
			saved.RepoTags = append(saved.RepoTags, name)
		}
	}
	if len(names) == 0 {
		index.Manifests = []images.Descriptor{c.Descriptor}
	}
	return index, saved
}
