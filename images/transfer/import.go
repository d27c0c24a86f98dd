// Package transfer moves images between the store and archives.
//
// An archive is untrusted. Its digests prove that it is whole, not who made it.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"cordon/images"
	"cordon/images/internal/stream"
	"cordon/images/unpack"
	"cordon/internal/durable"
)

// Import adds and unpacks every image for this machine that path holds, or none of them.
//
// The path is an OCI layout, the output of `docker save` (each as a directory or
// an archive), a root filesystem tar, or "-" for standard input. Archives and
// layers may be compressed with gzip or zstd. A name replaces the archive's own
// names, and needs an archive of one image.
func Import(ctx context.Context, s *images.Store, path, name string, progress images.Progress) ([]images.Info, error) {
	f, label := os.Stdin, "standard input"
	if path != "-" {
		var err error
		if f, err = os.Open(path); err != nil {
			return nil, fmt.Errorf("import: %w", err)
		}
		defer func() { _ = f.Close() }()
		label = path
	}
	return importFrom(ctx, s, f, label, name, progress)
}

// ImportReader is Import for an archive that arrives as a stream.
func ImportReader(ctx context.Context, s *images.Store, r io.Reader, name string, progress images.Progress) ([]images.Info, error) {
	return importFrom(ctx, s, r, "the archive", name, progress)
}

func importFrom(ctx context.Context, s *images.Store, r io.Reader, label, name string, progress images.Progress) ([]images.Info, error) {
	if name != "" {
		if err := images.CheckName(name); err != nil {
			return nil, err
		}
	}
	txn, err := s.Begin()
	if err != nil {
		return nil, err
	}
	defer func() { _ = txn.Close() }()
	additions, err := stage(ctx, txn, r, progress)
	if err == nil && name != "" {
		if len(additions) > 1 {
			err = advised{fmt.Errorf("it holds %d images, and one name cannot cover them; import it without a name", len(additions))}
		}
		additions[0].Names = []string{name}
	}
	if err == nil {
		err = unpack.Commit(ctx, s, txn, additions, progress)
	}
	if err != nil {
		return nil, failure(ctx, label, err)
	}
	var infos []images.Info
	for _, a := range additions {
		info, err := s.Inspect(a.Digest)
		if err != nil {
			return nil, err
		}
		infos = append(infos, info)
	}
	return infos, nil
}

// advised is an error that already says what to do.
type advised struct{ error }

func failure(ctx context.Context, label string, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.As(err, new(advised)) || errors.Is(err, stream.ErrUnsupported) || errors.Is(err, images.ErrDamaged) || errors.As(err, new(*os.PathError)) || durable.IsFull(err) {
		return fmt.Errorf("import %s: %w", label, images.Explain(err))
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("it is truncated (%w)", err)
	}
	return fmt.Errorf("import %s: %w; nothing was added: copy or save it again", label, err)
}

// stage recognises the input and stages the images in it: at least one.
func stage(ctx context.Context, txn *images.Txn, r io.Reader, progress images.Progress) ([]images.Addition, error) {
	src, err := openSource(ctx, txn, r, progress)
	if err != nil {
		return nil, err
	}
	defer src.close()
	in := &importer{src: src, txn: txn, meter: stream.NewMeter(ctx, progress, "importing", 0), staged: map[string]images.Descriptor{}}
	switch t, isTar := src.(*tarSource); {
	case src.has("oci-layout") && src.has("index.json"):
		err = in.layout()
	case isDockerSave(src):
		err = in.dockerSave()
	case !isTar:
		err = advised{errors.New("the directory is not an OCI layout; to import a root filesystem, pack it with tar first")}
	case t.imageParts:
		err = errors.New("it holds parts of an image, but no readable index.json or manifest.json")
	default:
		err = in.rootFS(t)
	}
	return in.additions, err
}

// importer stages images from one source.
type importer struct {
	src       source
	txn       *images.Txn
	meter     *stream.Meter
	staged    map[string]images.Descriptor // by name in the source
	bytes     int64
	additions []images.Addition
	foreign   []string // platforms that were passed over
	visited   int      // indexes and manifests
}

// copy stages a file of the source. If want has a digest, the file must be that blob.
func (in *importer) copy(name string, want images.Descriptor) (images.Descriptor, error) {
	if d, ok := in.staged[name]; ok && (want.Digest == "" || want.Digest == d.Digest && want.Size == d.Size) {
		return d, nil
	}
	f, size, err := in.src.open(name)
	if err != nil {
		return images.Descriptor{}, err
	}
	defer func() { _ = f.Close() }()
	if in.bytes += size; in.bytes > stream.MaxBytes {
		return images.Descriptor{}, errTooLarge
	}
	r := in.meter.Reader(f)
	if want.Digest != "" {
		r = images.Checked(r, want)
	}
	d, err := in.txn.Put(want.MediaType, r)
	if err == nil {
		in.staged[name] = d
	}
	return d, err
}

// add records a staged image. A name that the store cannot use is dropped.
func (in *importer) add(digest string, indexes []string, names ...string) {
	i := 0
	for i < len(in.additions) && in.additions[i].Digest != digest {
		i++
	}
	if i == len(in.additions) {
		in.additions = append(in.additions, images.Addition{Digest: digest})
	}
	a := &in.additions[i]
	a.Indexes = append(a.Indexes, indexes...)
	for _, name := range names {
		if images.CheckName(name) == nil {
			a.Names = append(a.Names, name)
		}
	}
}

// rootFS makes an image of one layer. It is stored uncompressed, so compression does not change its digest.
func (in *importer) rootFS(t *tarSource) error {
	layer := t.spooled
	if layer.Digest == "" {
		var err error
		if layer, err = in.txn.Put(images.MediaLayer, in.meter.Reader(io.NewSectionReader(t.file, 0, t.size))); err != nil {
			return err
		}
	}
	digest, err := in.txn.Assemble([]images.Descriptor{layer}, []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"})
	in.add(digest, nil)
	return err
}
