package images

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// An image's directory under roots is its lock, and holds these.
const (
	treeDir  = "rootfs"
	sealFile = "seal"
)

// Image is an unpacked image that nothing removes or repairs until Close.
type Image struct {
	Digest   string   // of the manifest
	RootFS   string   // the unpacked root; never write to it
	Env      []string // the configuration's environment
	Snapshot bool     // made by a snapshot on this machine, so it has a recipe to extend

	lock *os.File
}

// Close releases the image.
func (i *Image) Close() error { return i.lock.Close() }

// Acquire returns the image with the given manifest digest, ready to mount.
//
// It hashes the manifest and the configuration, and compares each layer file's
// identity with the seal that was written when the layers were last hashed.
// After ErrNotUnpacked, call unpack.Ensure and try again.
func (s *Store) Acquire(digest string) (*Image, error) {
	if !IsDigest(digest) {
		return nil, fmt.Errorf("%q is not a full manifest digest; `cordon image list` shows them", digest)
	}
	if exists, err := s.checkVersion(); err != nil {
		return nil, err
	} else if !exists && s.system != nil {
		return nil, notFound(digest)
	}
	if err := s.checkOwned(s.rootPath(digest), s.treePath(digest), filepath.Join(s.rootPath(digest), sealFile)); err != nil {
		return nil, err
	}
	lock, err := s.share(digest)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, s.notUnpacked(digest)
	}
	if err != nil {
		return nil, fmt.Errorf("acquire image %s: %w", Short(digest), err)
	}
	image, err := s.checkSeal(digest)
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	image.lock = lock
	return image, nil
}

func (s *Store) checkSeal(digest string) (*Image, error) {
	sealed, err := os.ReadFile(filepath.Join(s.rootPath(digest), sealFile))
	if err != nil || !s.HasTree(digest) {
		return nil, s.notUnpacked(digest)
	}
	c, err := Load(s, digest)
	if err != nil {
		return nil, BlobDamage(digest, err)
	}
	origin, stamps, _ := strings.Cut(string(sealed), "\n")
	if now, err := s.stamps(c); err != nil || now != stamps {
		return nil, s.notUnpacked(digest)
	}
	return &Image{Digest: digest, RootFS: s.treePath(digest), Env: c.Config.Config.Env, Snapshot: origin == "snapshot"}, nil
}

// notUnpacked tells an image that needs unpacking from one that is not there.
func (s *Store) notUnpacked(digest string) error {
	if _, err := s.Resolve(digest); err != nil {
		return err
	}
	state := ErrNotUnpacked
	if s.ReadOnly() { // the caller cannot unpack it
		state = ErrDamaged
	}
	return fmt.Errorf("image %s is %w, or its files have changed; run `cordon image verify --repair %s`", Short(digest), state, Short(digest))
}

func (s *Store) treePath(digest string) string { return filepath.Join(s.rootPath(digest), treeDir) }

// HasTree reports whether the image has an unpacked root, sealed or not.
func (s *Store) HasTree(digest string) bool {
	info, err := os.Lstat(s.treePath(digest))
	return err == nil && info.IsDir()
}

// stamps identifies the layer files. No write can leave a file's change time as it was.
func (s *Store) stamps(c *Contents) (string, error) {
	var text []byte
	for _, d := range c.Manifest.Layers {
		var st unix.Stat_t
		if err := unix.Stat(s.blobPath(d.Digest), &st); err != nil {
			return "", fmt.Errorf("blob %s: %w", d.Digest, err)
		}
		text = fmt.Appendf(text, "%s %d %d %d %d\n", d.Digest, st.Size, st.Ino, st.Mtim.Nano(), st.Ctim.Nano())
	}
	return string(text), nil
}
