package models

import (
	"bufio"
	"context"
	"crypto/sha1"
	"encoding/hex"
	"fmt"
	"io"
	"path"
)

const (
	maxSmall = 128 << 20 // for a file without weights
	maxFiles = 999       // the hub's listing has pages of a thousand
)

// origin is a directory, or a commit in a hub.
type origin interface {
	paths() []string // sorted, with slashes
	describe(path string) (offer, error)
	open(ctx context.Context, path string) (io.ReadCloser, error)
}

// offer is what an origin, or the catalog, says of a file.
type offer struct {
	path   string
	size   int64
	sha256 string // or ""
	blob   string // its id in Git, or ""
}

func tooLarge(path string) error {
	return fmt.Errorf("%s is over the limit of %d MiB for a file without weights; check that it is the right one", path, maxSmall>>20)
}

// copy fails unless the content is as offered. It reads at most a buffer beyond the size.
func (o offer) copy(ctx context.Context, from origin, to io.Writer) (File, error) {
	content, err := from.open(ctx, o.path)
	if err != nil {
		return File{}, err
	}
	defer content.Close()
	const pointer = "version https://git-lfs."
	buffered := bufio.NewReader(content)
	if start, _ := buffered.Peek(len(pointer)); string(start) == pointer {
		return File{}, fmt.Errorf("%s is only a Git LFS pointer; run `git lfs pull` in its repository", o.path)
	}
	blob := sha1.New()
	if o.blob != "" {
		fmt.Fprintf(blob, "blob %d\x00", o.size)
		to = io.MultiWriter(to, blob)
	}
	f, err := measure(ctx, path.Base(o.path), io.LimitReader(buffered, o.size+1), to)
	switch {
	case err != nil:
		err = fmt.Errorf("copy %s: %w", o.path, err)
	case f.Size != o.size:
		err = fmt.Errorf("%s is not of the size that was listed, %d bytes; try again", o.path, o.size)
	case o.sha256 != "" && f.SHA256 != o.sha256:
		err = fmt.Errorf("%s has the SHA-256 %s, and should have %s; it is damaged, or of another release", o.path, f.SHA256, o.sha256)
	case o.blob != "" && hex.EncodeToString(blob.Sum(nil)) != o.blob:
		err = fmt.Errorf("%s does not have the hash that the hub lists; try again", o.path)
	}
	return f, err
}
