package models

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"cordon/internal/fileview"
	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
)

// Directory is a model's files on this machine.
type Directory struct {
	Path string // absolute
	Choice
	// Workspace reads whatever lies in the workspace, or is reached through it, under the rules of a step.
	Workspace *fileview.View
}

// Import installs a copy of the model in d, or verifies that the installed one is the same.
func (in Installer) Import(ctx context.Context, name string, d Directory) (Installation, error) {
	release := releaseOf(name)
	prepare := func() (*plan, error) {
		from, err := list(d)
		if err != nil {
			return nil, err
		}
		p, err := choose(ctx, from, d.Choice, release)
		if err == nil {
			p.Source = Source{Directory: d.Path, Licence: release.Licence}
		}
		return p, err
	}
	same := func(installed *Manifest) (bool, error) {
		p, err := prepare()
		if err != nil {
			return false, err
		}
		err = in.transfer(ctx, p, "comparing", func(_ string, write func(io.Writer) error) error { return write(io.Discard) })
		return p.Digest() == installed.Digest(), err
	}
	result, err := in.install(ctx, name, prepare, same)
	if err != nil {
		err = fmt.Errorf("import %s: %w", d.Path, err)
	}
	return result, err
}

type directory struct {
	Directory
	found []string
}

func list(d Directory) (*directory, error) {
	from := &directory{Directory: d}
	for _, sub := range []string{"", "tokenizer", "tokenizers"} {
		entries, err := os.ReadDir(filepath.Join(d.Path, sub))
		if err != nil && sub == "" {
			return nil, fmt.Errorf("%w; name the directory that holds the model's files", errors.Unwrap(err))
		}
		for _, entry := range entries {
			if !entry.IsDir() && plainFile(entry.Name()) {
				from.found = append(from.found, path.Join(sub, entry.Name()))
			}
		}
	}
	slices.Sort(from.found)
	return from, nil
}

func (d *directory) paths() []string { return d.found }

func (d *directory) describe(path string) (offer, error) {
	f, size, err := d.file(path)
	if err != nil {
		return offer{}, err
	}
	return offer{path: path, size: size}, f.Close()
}

func (d *directory) open(_ context.Context, path string) (io.ReadCloser, error) {
	f, _, err := d.file(path)
	return f, err
}

func (d *directory) file(name string) (f io.ReadCloser, size int64, err error) {
	at := name // which the user may have named elsewhere
	if !filepath.IsAbs(at) {
		at = filepath.Join(d.Path, name)
	}
	root := d.Workspace.Git.Root
	entered, err := linkpath.Enters(root, at)
	switch {
	case err != nil:
	case entered == "":
		f, size, err = openOutside(at)
	case linkpath.Within(root, at):
		f, size, err = d.openInside(at)
	default:
		if at, _, err = linkpath.Resolve(at); err == nil {
			f, size, err = d.openInside(at)
		}
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("it has no %s; use the whole release", name)
	case errors.As(err, new(fileview.Refusal)):
		err = fmt.Errorf("%w; a step may have arranged that, so name a directory outside the workspace, by a path that does not pass through it", err)
	case err != nil:
		err = fmt.Errorf("read %s: %w", name, err)
	}
	return f, size, err
}

func openOutside(path string) (io.ReadCloser, int64, error) {
	f, err := rootfile.OpenPath(path)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, info.Size(), nil
}

func (d *directory) openInside(path string) (io.ReadCloser, int64, error) {
	f, err := d.Workspace.Open(path)
	if err != nil {
		return nil, 0, err
	}
	return viewed{f.Reader(), f}, f.Size, nil
}

type viewed struct {
	io.Reader
	file *fileview.File
}

func (v viewed) Close() error { v.file.Close(); return nil }
