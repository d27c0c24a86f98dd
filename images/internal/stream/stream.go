// Package stream reads the compressed and archived bytes that images arrive in.
package stream

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"cordon/images"
)

// Limits on one image, summed over its layers, and on one archive. They stop a
// decompression bomb and lie far above any real image.
const (
	MaxBytes   = 128 << 30
	MaxEntries = 4_000_000
)

// ErrUnsupported means that the input is sound, but compressed in another way.
var ErrUnsupported = errors.New("unsupported compression")

// Decompress detects the compression of r by content. The format is "gzip", "zstd" or "".
// It starts no other program, unlike the decompressor that comes with the unpacking library.
func Decompress(r io.Reader) (plain io.ReadCloser, format string, err error) {
	buffered := bufio.NewReaderSize(r, 256<<10)
	magic, err := buffered.Peek(10)
	if err != nil && err != io.EOF {
		return nil, "", err
	}
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b\x08")):
		z, err := gzip.NewReader(buffered)
		return z, "gzip", err
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")),
		len(magic) >= 4 && magic[0]&0xf0 == 0x50 && string(magic[1:4]) == "\x2a\x4d\x18": // a skippable frame
		z, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(1<<30))
		if err != nil {
			return nil, "", err
		}
		return z.IOReadCloser(), "zstd", nil
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ\x00")):
		return nil, "", fmt.Errorf("%w xz; decompress it with `xz -d` first", ErrUnsupported)
	case bytes.HasPrefix(magic, []byte("BZh")) && bytes.HasSuffix(magic, []byte("1AY&SY")):
		return nil, "", fmt.Errorf("%w bzip2; decompress it with `bzip2 -d` first", ErrUnsupported)
	}
	return io.NopCloser(buffered), "", nil
}

// Meter reports the bytes of one stage, and stops the work when its context ends.
// Goroutines may share it.
type Meter struct {
	ctx      context.Context
	progress images.Progress
	stage    string
	total    int64

	mu             sync.Mutex
	done, reported int64
}

// NewMeter starts a stage of total bytes.
func NewMeter(ctx context.Context, progress images.Progress, stage string, total int64) *Meter {
	if progress == nil {
		progress = func(string, int64, int64) {}
	}
	progress(stage, 0, total)
	return &Meter{ctx: ctx, progress: progress, stage: stage, total: total}
}

// Add counts n more bytes.
func (m *Meter) Add(n int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done += n
	if m.done-m.reported >= 1<<20 || n > 0 && m.done == m.total {
		m.reported = m.done
		m.progress(m.stage, m.done, m.total)
	}
	return m.ctx.Err()
}

// Write counts p.
func (m *Meter) Write(p []byte) (int, error) { return len(p), m.Add(int64(len(p))) }

// Reader counts what is read from r.
func (m *Meter) Reader(r io.Reader) io.Reader { return io.TeeReader(r, m) }
