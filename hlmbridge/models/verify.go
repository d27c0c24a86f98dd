package models

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"cordon/hlmbridge"
	"cordon/internal/rootfile"
)

// ErrDamaged means that an installed model differs from its manifest.
var ErrDamaged = errors.New("damaged")

func damaged(name string, why error) error {
	return fmt.Errorf("the model %s is %w: %w; run `cordon hlm remove %s`, and install it again", name, ErrDamaged, why, name)
}

// Verify hashes every file. It also refuses one that the manifest lacks, since a loader might read it.
func (m *Model) Verify(ctx context.Context) error {
	entries, err := os.ReadDir(m.Dir)
	if err != nil {
		return damaged(m.Name, err)
	}
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !m.has(entry.Name()) {
			return damaged(m.Name, fmt.Errorf("%q is not a file that was installed", entry.Name()))
		}
	}
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(runtime.NumCPU())
	for _, f := range m.Files {
		group.Go(func() error { return f.verify(running, m.Dir) })
	}
	if err := group.Wait(); ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return damaged(m.Name, err)
	}
	return nil
}

func (f File) verify(ctx context.Context, dir string) error {
	file, err := rootfile.OpenPath(filepath.Join(dir, f.Name))
	if err != nil {
		return err
	}
	defer file.Close()
	found, err := measure(ctx, f.Name, io.LimitReader(file, f.Size+1), io.Discard)
	if err == nil && found != f {
		err = fmt.Errorf("%q has changed since it was installed", f.Name)
	}
	return err
}

// measure copies a file's content, and describes it.
func measure(ctx context.Context, name string, from io.Reader, to io.Writer) (File, error) {
	f := File{Name: name}
	sum, err := hlmbridge.Fingerprint(ctx, to, from, func(done int64) { f.Size = done })
	f.SHA256 = strings.TrimPrefix(sum, "sha256:")
	return f, err
}
