// Package exchange is what the providers' clients share: retries, the assembly of a reply, and the meaning of failures.
package exchange

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"cordon/internal/egress"
	"cordon/internal/provider"
)

const (
	maxAttempts = 6
	firstWait   = time.Second // doubles with each attempt
	maxWait     = 2 * time.Minute
	maxStream   = 512 << 20 // a stream's framing is many times its content
	maxMetadata = 16 << 20

	metadataTimeout = 20 * time.Second
)

// Listing is a model that a server offers.
type Listing struct {
	Name          string
	ContextTokens int64 // 0 if the server does not say
	Cloud         bool  // the server passes its requests on to another
}

// Model makes a provider.Model of a client that tries once.
type Model struct {
	Service
	// Attempt fills the draft. It sets Stop to StopEnd for a complete reply, with tool calls or without.
	Attempt func(ctx context.Context, req provider.Request, d *Draft) error
	// Dump, if set, gets each attempt's request and its reply or failure.
	Dump func(request any, reply *provider.Reply, failure error)
}

// Complete implements provider.Model.
func (m *Model) Complete(ctx context.Context, req provider.Request, onDelta func(provider.Delta)) (provider.Reply, error) {
	return retry(ctx, patient, onDelta, func() (provider.Reply, *failure) { return m.try(ctx, req, onDelta) })
}

// patience says when to give up.
type patience struct {
	attempts int
	wait     time.Duration // the longest between two of them
}

var (
	patient = patience{maxAttempts, maxWait}
	hurried = patience{2, firstWait}
)

func retry[T any](ctx context.Context, p patience, onDelta func(provider.Delta), try func() (T, *failure)) (none T, _ error) {
	for attempt := 1; ; attempt++ {
		result, f := try()
		switch {
		case f == nil:
			return result, nil
		case ctx.Err() != nil:
			return none, ctx.Err()
		case !f.passing:
			return none, f
		case f.wait > p.wait:
			return none, fmt.Errorf("%w: %w; it asks for a wait of %v, so try again then", provider.ErrUnavailable, f, f.wait.Round(time.Second))
		case attempt == p.attempts:
			return none, fmt.Errorf("%w after %d attempts: %w; try again later", provider.ErrUnavailable, attempt, f)
		}
		wait := f.wait
		if wait < 0 {
			wait = firstWait << (attempt - 1)
			wait -= rand.N(wait / 4)
		}
		if onDelta != nil {
			onDelta(provider.Delta{Retry: &provider.Retry{Attempt: attempt, Wait: wait, Cause: f.Error()}})
		}
		select {
		case <-ctx.Done():
			return none, ctx.Err()
		case <-time.After(wait):
		}
	}
}

var errCut = errors.New("the stream ended before the reply was complete")

func (m *Model) try(ctx context.Context, req provider.Request, onDelta func(provider.Delta)) (provider.Reply, *failure) {
	d := &Draft{onDelta: onDelta}
	err := m.Attempt(egress.WithLimit(ctx, maxStream), req, d)
	if d.Full() {
		err = provider.ErrReplyTooLarge
	} else if err == nil && d.Stop == "" {
		err = errCut
	}
	if err != nil {
		f := m.judge(err)
		if m.Dump != nil {
			m.Dump(d.Request, nil, f)
		}
		return provider.Reply{}, f
	}
	reply := d.reply(req)
	if m.Dump != nil {
		m.Dump(d.Request, &reply, nil)
	}
	return reply, nil
}

// Metadata bounds a request that involves no model, and so should be quick and small.
func Metadata(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(egress.WithLimit(ctx, maxMetadata), metadataTimeout)
}
