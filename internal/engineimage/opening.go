package engineimage

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"cordon/images"
	"cordon/images/transfer"
	"cordon/internal/durable"
	"cordon/sandbox"
)

// Opened is Stored with the files that a step sees on any other engine: where the image has some that
// only their owner can use, a last layer opens them. The directory cache keeps that layer, under its digest.
func Opened(ctx context.Context, store *images.Store, image *images.Image, cache string, progress images.Progress) (sandbox.Image, error) {
	top, err := cachedOpening(cache)
	if top.Path == "" && err == nil {
		if err = writeOpening(ctx, store, image, cache, progress); err == nil {
			top, err = cachedOpening(cache)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("prepare image %s for the engine: %w", images.Short(image.Digest), durable.Explain(store.Advise(err)))
	}
	if top.Size == 0 {
		top = transfer.TopLayer{}
	}
	return stored{store, image.Digest, top, progress}, nil
}

func cachedOpening(cache string) (transfer.TopLayer, error) {
	entries, _ := os.ReadDir(cache) // it need not exist yet
	for _, entry := range entries {
		if digest := "sha256:" + entry.Name(); images.IsDigest(digest) {
			info, err := entry.Info()
			if err != nil {
				return transfer.TopLayer{}, err
			}
			return transfer.TopLayer{Path: filepath.Join(cache, entry.Name()), Digest: digest, Size: info.Size()}, nil
		}
	}
	return transfer.TopLayer{}, nil
}

func writeOpening(ctx context.Context, store *images.Store, image *images.Image, cache string, progress images.Progress) error {
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(cache, "new-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	hash := sha256.New()
	out := bufio.NewWriter(io.MultiWriter(file, hash))
	if err := cmp.Or(transfer.WriteOpening(ctx, store, image, out, progress), out.Flush(), file.Sync()); err != nil {
		return err
	}
	return os.Rename(file.Name(), filepath.Join(cache, strings.TrimPrefix(images.Sum(hash), "sha256:")))
}
