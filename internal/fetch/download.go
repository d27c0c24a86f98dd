package fetch

import (
	"context"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"cordon/internal/egress"
)

const (
	maxFile  = 4 << 30
	maxTotal = 64 << 30 // downloaded by one run
	attempts = 3
	backoff  = 300 * time.Millisecond
)

// packageError is a failure that says nothing about other packages.
type packageError struct{ error }

func (e packageError) Unwrap() error { return e.error }

func failf(format string, args ...any) error { return packageError{fmt.Errorf(format, args...)} }

var (
	errAbsent    = errors.New("not in the registry")
	errOverTotal = fmt.Errorf("the downloads are over the limit of %d GiB for one run; check the lockfile, and run `cordon deps` again for the rest", maxTotal>>30)
)

func mismatch(got string) error {
	return failf("the registry's file has the hash %s, which the lockfile does not give; it was discarded, so find out which of the two was altered", got)
}

// budget counts the bytes of a run.
type budget struct{ spent atomic.Int64 }

func (b *budget) Write(p []byte) (int, error) {
	if b.spent.Add(int64(len(p))) > maxTotal {
		return 0, errOverTotal
	}
	return len(p), nil
}

// fromAny tries the registries that the policy key lists, for as long as they lack the package.
func fromAny(registries []string, key string, try func(registry string) error) error {
	if len(registries) == 0 {
		return fmt.Errorf("%w: policy leaves no registry in %s; see `cordon policy show`", egress.ErrRefused, key)
	}
	for _, registry := range registries {
		if err := try(registry); !errors.Is(err, errAbsent) {
			return err
		}
	}
	return failf("it is not at %s; add its registry to %s", strings.Join(registries, " or "), key)
}

// get gives consume at most limit bytes from an address of a registry. A passing failure starts it again.
func (f *fetcher) get(ctx context.Context, registry, address, accept string, limit int64, consume func(*egress.Download) error) error {
	for attempt := 1; ; attempt++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		d, err := f.logins.client(f.Transport, registry).Get(ctx, address, accept)
		if err == nil {
			err = f.consumeWithin(d, limit, consume)
		}
		status, answered := errors.AsType[*egress.StatusError](err)
		switch {
		case answered && status.Absent():
			return errAbsent
		case answered && (status.Unauthorized() || status.Forbidden()):
			return f.logins.rejection(registry, status)
		case answered && !status.Passing():
			return failf("%w; check the address of the registry %s", err, registry)
		case err == nil || errors.Is(err, egress.ErrRefused) || errors.Is(err, errOverTotal) || errors.As(err, new(packageError)) || errors.As(err, new(*fs.PathError)):
			return err
		case attempt == attempts:
			return fmt.Errorf("%w (tried %d times); run `cordon deps` again later", err, attempts)
		}
		select {
		case <-time.After(time.Duration(attempt*attempt) * backoff):
		case <-ctx.Done():
		}
	}
}

func (f *fetcher) consumeWithin(d *egress.Download, limit int64, consume func(*egress.Download) error) error {
	defer d.Close()
	tooLarge := failf("it is over the limit of %d MiB; supply it another way", limit>>20)
	if d.Size > limit {
		return tooLarge
	}
	within, bounded := &io.LimitedReader{R: d.ReadCloser, N: limit + 1}, *d
	bounded.ReadCloser = io.NopCloser(io.TeeReader(within, &f.budget))
	err := consume(&bounded)
	if within.N == 0 {
		return tooLarge
	}
	return err
}

// download writes an address to a synced scratch file and to h, and lets keep check and move that file.
func (f *fetcher) download(ctx context.Context, registry, address string, limit int64, h hash.Hash, keep func(file string) error) error {
	var file string
	defer func() { _ = os.Remove(file) }()
	err := f.get(ctx, registry, address, "", limit, func(d *egress.Download) error {
		_ = os.Remove(file) // of an earlier attempt
		w, err := os.CreateTemp(f.scratch, "")
		if err != nil {
			return err
		}
		file = w.Name()
		h.Reset()
		_, err = io.Copy(io.MultiWriter(w, h), d)
		return errors.Join(err, w.Chmod(0o444), w.Sync(), w.Close())
	})
	if err != nil {
		return err
	}
	return keep(file)
}

// place moves a checked file or directory to its path in an ecosystem's cache.
func (f *fetcher) place(from, ecosystem, path string) error {
	to := filepath.Join(f.Cache, ecosystem, path)
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	return os.Rename(from, to)
}
