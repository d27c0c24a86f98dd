// Package imagefeed streams an image to an engine that keeps a store of its own.
package imagefeed

import (
	"context"
	"errors"
	"io"
	"strings"

	"cordon/sandbox"
)

// Name is what an engine calls Cordon's image. No registry is behind it.
func Name(facts sandbox.ImageFacts) string {
	return "localhost/cordon:" + strings.TrimPrefix(facts.Manifest, "sha256:")
}

// Stream gives load the image's archive. A failure of the image comes before load's, which it causes.
func Stream(ctx context.Context, image sandbox.Image, name string, load func(archive io.Reader) error) error {
	r, w := io.Pipe()
	exported := make(chan error, 1)
	go func() {
		err := image.Export(ctx, name, w)
		w.CloseWithError(err)
		exported <- err
	}()
	// Only this function may close the pipe, or an HTTP client would.
	loadErr := load(struct{ io.Reader }{r})
	if loadErr == nil {
		// An engine may stop before the archive's end, and so before the last blob's digest is judged.
		_, _ = io.Copy(io.Discard, r)
	}
	_ = r.Close()
	if err := <-exported; err != nil && !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	return loadErr
}
