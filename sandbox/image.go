package sandbox

import (
	"context"
	"io"
)

// Image is the source of a Spec's RootFS, for an engine that keeps images in a store of its own.
type Image interface {
	// Describe is cheap enough to call at every Open.
	Describe() (ImageFacts, error)
	// Export writes an OCI archive that `docker load` also reads, in which the image has only this name.
	Export(ctx context.Context, name string, w io.Writer) error
}

// ImageFacts is what an engine's copy of an image is checked against.
type ImageFacts struct {
	Manifest, Config string   // digests
	Layers           []string // the digests of the uncompressed layers, lowest first
}
