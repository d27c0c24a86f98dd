// Package imagefeed streams an image, or the files to build one from, to an engine.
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

// Stream gives load the image's archive.
func Stream(ctx context.Context, image sandbox.Image, name string, load func(archive io.Reader) error) error {
	return Pipe(func(w io.Writer) error { return image.Export(ctx, name, w) }, load)
}

// Pipe gives load what write writes, and waits for both. A failure of write comes before load's, which it causes.
func Pipe(write func(io.Writer) error, load func(archive io.Reader) error) error {
	r, w := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(w)
		w.CloseWithError(err)
		written <- err
	}()
	// Only this function may close the pipe, or an HTTP client would.
	loadErr := load(struct{ io.Reader }{r})
	if loadErr == nil {
		// An engine may stop before the archive's end, and so before the last blob's digest is judged.
		_, _ = io.Copy(io.Discard, r)
	}
	_ = r.Close()
	if err := <-written; err != nil && !errors.Is(err, io.ErrClosedPipe) {
		return err
	}
	return loadErr
}
