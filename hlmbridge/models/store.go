// Package models installs language models in Cordon's home, for all workspaces.
//
//	model, err := models.In(h).Open("hlm5-1b")
//	defer model.Close()
//	err = model.Verify(ctx)
//
// A manifest gives each file's size and SHA-256. It shows damage and accidents, and not the
// work of someone who can write Cordon's home. Nothing here loads a model.
package models

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"cordon/internal/flock"
	"cordon/internal/home"
	"cordon/internal/rootfile"
	"cordon/internal/termtext"
)

const (
	manifestFile = "manifest.json"
	filesDir     = "files"
)

// ErrNotInstalled means that the store has no model of that name.
var ErrNotInstalled = errors.New("not installed")

// Store is the installed models.
type Store struct{ dir string }

// In returns the store of a home. It creates nothing.
func In(h home.Home) Store { return Store{h.Models()} }

// Model is an installed model, which cannot be removed until the caller closes it.
type Model struct {
	Manifest
	Dir string // holds the manifest's files, and nothing else

	lock *os.File
}

// Open reads a model's manifest, and none of its files.
func (s Store) Open(name string) (*Model, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	dir := filepath.Join(s.dir, name)
	lock, err := flock.Lock(dir, flock.Shared)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, notInstalled(name)
	} else if err != nil {
		return nil, fmt.Errorf("open the model %s: %w", name, err)
	}
	manifest, err := s.manifest(name)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &Model{Manifest: *manifest, Dir: filepath.Join(dir, filesDir), lock: lock}, nil
}

// Close lets go of the model.
func (m *Model) Close() error { return m.lock.Close() }

func (s Store) manifest(name string) (m *Manifest, err error) {
	data, err := rootfile.ReadPath(filepath.Join(s.dir, name, manifestFile), maxManifest)
	if err == nil {
		m, err = parseManifest(data)
	}
	if err == nil {
		err = releaseOf(name).admits(m)
	}
	if errors.Is(err, errNewer) {
		return nil, fmt.Errorf("open the model %s: %w", name, err)
	} else if err != nil {
		return nil, damaged(name, err)
	}
	m.Name = name
	return m, nil
}

func notInstalled(name string) error {
	return fmt.Errorf("the model %s is %w; see `cordon hlm catalog`, then `cordon hlm fetch` or `cordon hlm import` it", name, ErrNotInstalled)
}

// Summary is what a manifest says of a model. It is no proof that the files are sound.
type Summary struct {
	Name    string `json:"name"`
	Format  Format `json:"format,omitempty"`
	Digest  string `json:"digest,omitempty"`
	Size    int64  `json:"size"`
	Source  Source `json:"source"`
	Problem string `json:"problem,omitempty"` // why the manifest cannot be read
}

func (s Summary) line() string {
	if s.Problem != "" {
		return termtext.Line(s.Problem)
	}
	return termtext.Line(fmt.Sprintf("%s: %s, %s, %.19s, from %s", s.Name, s.Format, humanize.IBytes(uint64(s.Size)), s.Digest, s.Source))
}

// Summary describes the model.
func (m *Manifest) Summary() Summary {
	return Summary{Name: m.Name, Format: m.Format, Digest: m.Digest(), Size: m.Size(), Source: m.Source}
}

// List describes the installed models, by name. It reads only their manifests, and writes nothing.
func (s Store) List() ([]Summary, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the models: %w", err)
	}
	list := []Summary{}
	for _, entry := range entries {
		if name := entry.Name(); !entry.IsDir() || CheckName(name) != nil {
			continue
		} else if m, err := s.manifest(name); err != nil {
			list = append(list, Summary{Name: name, Problem: err.Error()})
		} else {
			list = append(list, m.Summary())
		}
	}
	return list, nil
}
