// Package engineimage presents an image of Cordon's store to the engines that keep their own.
package engineimage

import (
	"context"
	"io"

	"cordon/images"
	"cordon/images/transfer"
	"cordon/sandbox"
)

// Stored is the image with the given manifest digest, less its volumes. Progress, which may be nil, hears of each export.
func Stored(store *images.Store, digest string, progress images.Progress) sandbox.Image {
	return stored{store, digest, transfer.TopLayer{}, progress}
}

type stored struct {
	store    *images.Store
	digest   string
	top      transfer.TopLayer
	progress images.Progress
}

func (s stored) Describe() (sandbox.ImageFacts, error) {
	c, err := images.Load(s.store, s.digest)
	if err != nil {
		// The store tells an image that is gone from one that is damaged.
		if _, absent := s.store.Resolve(s.digest); absent != nil {
			return sandbox.ImageFacts{}, absent
		}
		return sandbox.ImageFacts{}, s.store.Advise(images.BlobDamage(s.digest, err))
	}
	if _, c, err = transfer.Extend(s.store, c, s.top); err != nil {
		return sandbox.ImageFacts{}, err
	}
	return sandbox.ImageFacts{
		Manifest: c.Descriptor.Digest,
		Config:   c.Manifest.Config.Digest,
		Layers:   c.Config.RootFS.DiffIDs,
	}, nil
}

func (s stored) Export(ctx context.Context, name string, w io.Writer) error {
	return s.store.Advise(transfer.ExportAs(ctx, s.store, s.digest, name, &s.top, w, s.progress))
}
