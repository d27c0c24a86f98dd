package images

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"cordon/internal/durable"
	"cordon/internal/flock"
)

// Held is an image, unpacked or not, whose blobs stay in the store until Close.
type Held struct {
	*Contents
	RootFS string // where the unpacked root is, if Store.HasTree

	store  *Store
	stamps string // taken before the holder reads a layer, so a later change breaks the seal
	lock   *os.File
}

// Hold keeps Remove and GC away from the image that ref resolves to.
func (s *Store) Hold(ref string) (*Held, error) {
	h := &Held{store: s}
	err := s.view(func(rs records) error {
		r, err := s.resolve(rs, ref)
		if err != nil {
			return err
		}
		digest := r.manifest.Digest
		if h.Contents, err = Load(s, digest); err == nil {
			h.stamps, err = s.stamps(h.Contents)
		}
		if err != nil {
			return BlobDamage(digest, err)
		}
		h.RootFS = s.treePath(digest)
		h.lock, err = s.hold(digest)
		return err
	})
	if err != nil {
		return nil, err
	}
	return h, nil
}

// Close releases the image.
func (h *Held) Close() error { return h.lock.Close() }

// Seal records that the caller has hashed every layer since Hold. The synced
// directory tree, unless it is "", becomes the root of an image that has none.
func (h *Held) Seal(tree string) error {
	return h.store.edit(func(rs records) error { return h.seal(rs, tree) })
}

// Replace is Seal for an image whose root is wrong. It leaves the old root
// beside tree, and fails with ErrInUse while anyone else holds the image.
func (h *Held) Replace(tree string) error {
	s, digest := h.store, h.Descriptor.Digest
	return s.edit(func(rs records) (err error) {
		// Removal needs the store's lock too, so the image is safe while its own changes hands.
		_ = h.lock.Close()
		defer func() {
			var again error
			h.lock, again = s.hold(digest)
			err = errors.Join(err, again)
		}()
		lock, err := s.exclude(digest)
		if err != nil {
			return err
		}
		defer func() { _ = lock.Close() }()
		if err := os.Rename(h.RootFS, tree+".old"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return h.seal(rs, tree)
	})
}

func (h *Held) seal(rs records, tree string) error {
	r, err := h.store.resolve(rs, h.Descriptor.Digest)
	if err != nil {
		return err
	}
	return h.store.install(r, tree, h.stamps)
}

// exclude locks an image that nobody holds.
func (s *Store) exclude(digest string) (*os.File, error) {
	lock, err := flock.Dir(s.rootPath(digest), flock.Exclusive|flock.NoWait)
	switch {
	case !errors.Is(err, flock.ErrBusy):
		return lock, err
	case s.system == nil:
		return nil, inUse(digest)
	case s.system.evict:
		return os.Open(s.rootPath(digest))
	}
	return nil, fmt.Errorf("%w, or take it from them with `cordon image rm --system --force`", inUse(digest))
}

// install moves tree into place if the image has no root, and seals it. The caller has the store's lock.
func (s *Store) install(r *record, tree, stamps string) error {
	digest := r.manifest.Digest
	dir := s.rootPath(digest)
	if !s.HasTree(digest) {
		if tree == "" {
			return nil
		}
		if err := s.makeDir(dir); err != nil {
			return err
		}
		_ = os.Remove(s.treePath(digest)) // anything but a directory, which would block the rename
		if err := errors.Join(os.Rename(tree, s.treePath(digest)), durable.Sync(s.path(rootsDir))); err != nil {
			return fmt.Errorf("install the root of image %s: %w", Short(digest), err)
		}
	}
	origin := "import\n"
	if r.recipe != "" {
		origin = "snapshot\n"
	}
	return s.writeFile(filepath.Join(dir, sealFile), []byte(origin+stamps))
}
