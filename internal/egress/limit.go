package egress

import (
	"context"
	"fmt"
	"io"
)

type limitKey struct{}

// WithLimit bounds the body of each answer to a request under ctx, for a library that reads bodies itself.
func WithLimit(ctx context.Context, bytes int64) context.Context {
	return context.WithValue(ctx, limitKey{}, bytes)
}

// limited applies the limit of ctx, if it has one.
func limited(ctx context.Context, origin string, content io.ReadCloser) io.ReadCloser {
	if limit, ok := ctx.Value(limitKey{}).(int64); ok {
		return &limitedBody{ReadCloser: content, origin: origin, limit: limit}
	}
	return content
}

// limitedBody fails where io.LimitReader would let a part pass for the whole.
type limitedBody struct {
	io.ReadCloser
	origin      string
	read, limit int64
}

func (b *limitedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.read += int64(n); b.read > b.limit {
		return 0, fmt.Errorf("%s sent an answer %w of %d MiB; ask whoever runs it", b.origin, ErrTooLarge, b.limit>>20)
	}
	return n, err
}
