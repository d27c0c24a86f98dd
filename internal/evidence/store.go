package evidence

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/signkey"
)

// Store is the private directory that holds each bundle under its id.
type Store string

// A bundle is written under one name, and the one that it replaces waits under another, with its id after it.
const (
	newName   = ".new"
	oldPrefix = ".old-"
)

// ErrNotFound means that no bundle has an id.
var ErrNotFound = errors.New("evidence not found")

// validID accepts only what is a plain name on every file system.
func validID(id string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	return id != "" && len(id) <= 200 && id[0] != '.' && strings.Trim(id, allowed) == ""
}

// Dir is where the bundle with a valid id is.
func (s Store) Dir(id string) string { return filepath.Join(string(s), id) }

// locked runs do alone, after it has finished or undone a replacement that was cut off.
func (s Store) locked(do func() error) error {
	lock, err := flock.Lock(string(s), flock.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := s.tidy(); err != nil {
		return err
	}
	return do()
}

func (s Store) tidy() error {
	entries, err := os.ReadDir(string(s))
	for _, entry := range entries {
		id, old := strings.CutPrefix(entry.Name(), oldPrefix)
		if !old && entry.Name() != newName {
			continue
		}
		if _, absent := os.Lstat(s.Dir(id)); old && errors.Is(absent, fs.ErrNotExist) {
			err = errors.Join(err, os.Rename(s.Dir(entry.Name()), s.Dir(id)))
		} else {
			err = errors.Join(err, durable.RemoveAll(s.Dir(entry.Name())))
		}
	}
	return err
}

// Save stores b in place of any bundle with its id. A crash leaves one of the two, whole.
func (s Store) Save(b *Bundle) error {
	if !validID(b.ID) {
		return fmt.Errorf("%q cannot name a bundle: an id has at most 200 letters, digits, dots, hyphens and underscores", b.ID)
	}
	err := os.MkdirAll(string(s), 0o700)
	if err == nil {
		err = s.locked(func() error { return errors.Join(s.replace(b), s.tidy()) })
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", s.Dir(b.ID), durable.Explain(err))
	}
	return nil
}

func (s Store) replace(b *Bundle) error {
	dir, fresh := s.Dir(b.ID), s.Dir(newName)
	if before, _, err := Open(dir); errors.Is(err, ErrNewer) {
		return err
	} else if run, lost := firstMissing(before.Runs, b.Runs); lost {
		return fmt.Errorf("it has the run %s, whose record has since been pruned, removed or changed; move it aside to build one without that run", run)
	}
	if err := os.Mkdir(fresh, 0o700); err != nil {
		return err
	}
	for name, data := range b.Files() {
		if err := durable.WriteFile(filepath.Join(fresh, name), data); err != nil {
			return err
		}
	}
	if err := os.Rename(dir, s.Dir(oldPrefix+b.ID)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.Rename(fresh, dir); err != nil {
		return err
	}
	return durable.Sync(string(s))
}

func firstMissing(wanted, from []string) (string, bool) {
	sorted := slices.Sorted(slices.Values(from))
	for _, id := range wanted {
		if _, found := slices.BinarySearch(sorted, id); !found {
			return id, true
		}
	}
	return "", false
}

// Find returns the id of the one bundle whose id, or whose source's id, is or starts with prefix. If there is none, that is prefix.
func (s Store) Find(prefix string) (string, error) {
	var found []string
	err := s.locked(func() error {
		entries, err := os.ReadDir(string(s))
		for _, entry := range entries {
			id := entry.Name()
			if _, source, _ := strings.Cut(id, "-"); validID(id) && (strings.HasPrefix(id, prefix) || strings.HasPrefix(source, prefix)) {
				found = append(found, id)
			}
		}
		return err
	})
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", err
	case prefix == "" || len(found) == 0 || slices.Contains(found, prefix):
		return prefix, nil
	case len(found) > 1:
		return "", fmt.Errorf("several bundles start with %q, such as %s and %s; give more of the id", prefix, found[0], found[1])
	}
	return found[0], nil
}

// Open is the package's Open for the bundle with this id.
func (s Store) Open(id string) (Report, signkey.Public, error) { return s.read(id, nil) }

func (s Store) read(id string, raw io.Writer) (report Report, signer signkey.Public, err error) {
	var present bool
	lockErr := s.locked(func() error {
		if _, absent := os.Lstat(s.Dir(id)); validID(id) && absent == nil {
			present = true
			report, signer, err = s.open(id, raw)
		}
		return nil
	})
	if lockErr != nil && !errors.Is(lockErr, fs.ErrNotExist) {
		return report, signer, lockErr
	} else if !present {
		return report, signer, fmt.Errorf("%w: %s; `cordon evidence list` shows what there is", ErrNotFound, id)
	}
	return report, signer, err
}

func (s Store) open(id string, raw io.Writer) (Report, signkey.Public, error) {
	report, signer, err := open(s.Dir(id), raw)
	if err == nil && report.ID != id {
		return Report{}, signkey.Public{}, fmt.Errorf("it is a copy of %s", report.ID)
	}
	return report, signer, err
}

// Each opens every bundle, in the order of their ids, and gives do the result.
func (s Store) Each(do func(id string, report Report, signer signkey.Public, err error)) error {
	err := s.locked(func() error {
		entries, err := os.ReadDir(string(s))
		for _, entry := range entries {
			if id := entry.Name(); validID(id) {
				report, signer, err := s.open(id, nil)
				do(id, report, signer, err)
			}
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
