package transfer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/dustin/go-humanize"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"cordon/images"
	"cordon/images/internal/stream"
	"cordon/images/unpack"
)

// Remote is a repository in a registry. What it returns is checked against the digest asked for.
type Remote interface {
	// Manifest returns a manifest or an index.
	Manifest(digest string) ([]byte, error)
	// Blob opens a configuration or a layer.
	Blob(digest string) (io.ReadCloser, error)
}

// ImportRemote adds and unpacks the image for this machine that top, a manifest or an index, is or leads to.
// It returns the image's digest. Blobs that the store has are not fetched. name may be empty.
func ImportRemote(ctx context.Context, s *images.Store, remote Remote, mediaType string, top []byte, name string, progress images.Progress) (string, error) {
	txn, err := s.Begin()
	if err != nil {
		return "", err
	}
	defer func() { _ = txn.Close() }()
	src := &remoteSource{ctx: ctx, store: s, remote: remote, progress: progress, documents: map[string][]byte{}, parts: map[string]part{}}
	if err := src.learn(images.DigestOf(top), top); err != nil {
		return "", err
	}
	in := &importer{src: src, txn: txn, meter: stream.NewMeter(ctx, nil, "", 0), staged: map[string]images.Descriptor{}}
	image, indexes, err := in.choose(ocispec.Descriptor{MediaType: mediaType, Digest: digest.Digest(images.DigestOf(top)), Size: int64(len(top))}, 0)
	switch {
	case err != nil:
		return "", images.Explain(err)
	case image != "":
		in.add(image, indexes, name)
	case len(in.foreign) == 0:
		return "", errors.New("it is not a container image in the OCI or Docker v2 format")
	default:
		return "", in.checkFound()
	}
	return image, images.Explain(unpack.Commit(ctx, s, txn, in.additions, progress))
}

// remoteSource shows a repository as the blobs of a layout.
type remoteSource struct {
	ctx      context.Context
	store    *images.Store
	remote   Remote
	progress images.Progress

	documents map[string][]byte // read more than once, and fetched once
	held      int               // bytes in documents
	parts     map[string]part   // what those documents name
}

// part is a blob that a document names. One with no role is a manifest or an index.
type part struct {
	images.Descriptor
	role string
}

const (
	roleConfig = "the configuration"
	maxObjects = 100_000
	maxHeld    = 4 * images.MaxDocument
)

// learn keeps a document and notes what it names. The importer reports one that is malformed.
func (r *remoteSource) learn(digest string, data []byte) error {
	// Decoded, each object takes far more memory than its two bytes.
	if len(data) > images.MaxDocument || bytes.Count(data, []byte("{")) > maxObjects {
		return fmt.Errorf("its description is over the limit of %d MiB or %d objects for a JSON document", images.MaxDocument>>20, maxObjects)
	}
	r.documents[digest], r.held = data, r.held+len(data)
	var document struct {
		images.Manifest
		Manifests []images.Descriptor `json:"manifests"`
	}
	_ = json.Unmarshal(data, &document)
	for i, d := range document.Layers {
		r.parts[d.Digest] = part{d, fmt.Sprintf("layer %d of %d", i+1, len(document.Layers))}
	}
	r.parts[document.Config.Digest] = part{document.Config, roleConfig}
	for _, d := range document.Manifests {
		r.parts[d.Digest] = part{d, ""}
	}
	return nil
}

func (r *remoteSource) has(string) bool { return false }
func (r *remoteSource) close()          {}

func (r *remoteSource) open(name string) (io.ReadCloser, int64, error) {
	digest := "sha256:" + path.Base(name)
	if data, ok := r.documents[digest]; ok {
		return io.NopCloser(bytes.NewReader(data)), int64(len(data)), nil
	}
	p := r.parts[digest]
	if p.role != "" && p.role != roleConfig {
		blob, err := r.layer(p)
		return blob, p.Size, err
	}
	if p.Size > images.MaxDocument || r.held > maxHeld {
		return nil, 0, fmt.Errorf("its description is over the limit of %d MiB for a JSON document, or %d MiB for all", images.MaxDocument>>20, maxHeld>>20)
	}
	data, err := r.document(digest, p)
	if err != nil {
		return nil, 0, err
	}
	if err := r.learn(digest, data); err != nil {
		return nil, 0, err
	}
	return r.open(name)
}

func (r *remoteSource) document(digest string, p part) ([]byte, error) {
	if p.role == "" {
		return r.remote.Manifest(digest)
	}
	blob, err := r.remote.Blob(digest)
	if err != nil {
		return nil, err
	}
	defer func() { _ = blob.Close() }()
	return io.ReadAll(images.Checked(blob, p.Descriptor))
}

func (r *remoteSource) layer(p part) (io.ReadCloser, error) {
	if p.Size > stream.MaxBytes {
		return nil, errTooLarge
	}
	if images.CopyBlob(io.Discard, r.store, p.Descriptor) == nil {
		return r.store.OpenBlob(p.Digest)
	}
	meter := stream.NewMeter(r.ctx, r.progress, fmt.Sprintf("pulling %s (%s)", p.role, humanize.IBytes(uint64(p.Size))), p.Size)
	blob, err := r.remote.Blob(p.Digest)
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{meter.Reader(blob), blob}, nil
}
