package hlmbridge

import (
	"context"
	"io"

	"github.com/opencontainers/go-digest"

	"cordon/internal/rootfile"
)

// Fingerprint copies from to to, which may be io.Discard, and returns the digest of what it read.
// progress, which may be nil, gets the number of bytes so far.
func Fingerprint(ctx context.Context, to io.Writer, from io.Reader, progress func(done int64)) (string, error) {
	sum := digest.Canonical.Digester()
	_, err := io.CopyBuffer(io.MultiWriter(&watcher{ctx: ctx, progress: progress}, sum.Hash(), to), struct{ io.Reader }{from}, make([]byte, 1<<20))
	return sum.Digest().String(), err
}

// FingerprintFile returns the digest of a regular file.
func FingerprintFile(ctx context.Context, path string) (string, error) {
	file, err := rootfile.OpenPath(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return Fingerprint(ctx, io.Discard, file, nil)
}

type watcher struct {
	ctx      context.Context
	progress func(done int64)
	done     int64
}

func (w *watcher) Write(p []byte) (int, error) {
	if w.done += int64(len(p)); w.progress != nil {
		w.progress(w.done)
	}
	return len(p), w.ctx.Err()
}
