package images

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"cordon/internal/durable"
	"cordon/internal/flock"
)

// Txn stages blobs and trees where no reader sees them. Nothing is added until
// Commit, and GC removes what a dead process staged. Goroutines may stage at once.
type Txn struct {
	store *Store
	dir   string
	lock  *os.File
}

// Addition is an image for Commit to add. All of its blobs must be staged.
type Addition struct {
	Digest    string   // of the manifest
	Names     []string // taken from any other image
	Indexes   []string // digests of the indexes that led to it, outermost first
	Recipe    string   // JSON, for a snapshot
	Automatic bool     // nobody asked for it, so GC may take it
	Tree      string   // its unpacked and synced root inside Txn.Dir, or ""
}

// Begin starts a transaction, which the caller must close.
func (s *Store) Begin() (*Txn, error) {
	t := &Txn{store: s, dir: s.path(tmpDir, rand.Text())}
	err := s.edit(func(records) (err error) {
		t.lock, err = flock.Dir(t.dir, flock.Exclusive)
		return err
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

// Dir is scratch space on the store's file system.
func (t *Txn) Dir() string { return t.dir }

// Close discards whatever was not committed.
func (t *Txn) Close() error { return errors.Join(durable.RemoveAll(t.dir), t.lock.Close()) }

// OpenBlob opens a staged blob.
func (t *Txn) OpenBlob(digest string) (io.ReadCloser, error) { return openBlob(t.dir, digest) }

// BlobPath is where a staged blob is until Commit.
func (t *Txn) BlobPath(digest string) string { return filepath.Join(t.dir, hexOf(digest)) }

// Write stages the blob that fill writes.
func (t *Txn) Write(mediaType string, fill func(io.Writer) error) (Descriptor, error) {
	f, err := os.CreateTemp(t.dir, "blob-")
	if err != nil {
		return Descriptor{}, Explain(err)
	}
	defer func() { _ = f.Close() }()
	hash := sha256.New()
	w := bufio.NewWriterSize(io.MultiWriter(f, hash), 256<<10)
	if err = fill(w); err == nil {
		err = w.Flush()
	}
	if err != nil {
		return Descriptor{}, Explain(err)
	}
	d := Descriptor{MediaType: mediaType, Digest: Sum(hash)}
	if d.Size, err = f.Seek(0, io.SeekCurrent); err != nil {
		return Descriptor{}, err
	}
	return d, Explain(errors.Join(f.Close(), os.Rename(f.Name(), t.BlobPath(d.Digest))))
}

// Put stages what r holds.
func (t *Txn) Put(mediaType string, r io.Reader) (Descriptor, error) {
	return t.Write(mediaType, func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	})
}

// PutJSON stages the encoding of v.
func (t *Txn) PutJSON(mediaType string, v any) (Descriptor, error) {
	data, err := json.Marshal(v)
	if err != nil {
		return Descriptor{}, err
	}
	return t.Put(mediaType, bytes.NewReader(data))
}

// Assemble stages an image of staged, uncompressed layers for this machine, and returns its digest.
func (t *Txn) Assemble(layers []Descriptor, env []string) (string, error) {
	type described = Config
	config := struct {
		described
		History []map[string]string `json:"history"` // Podman cannot build on an image without it
	}{described: described{OS: "linux", Architecture: runtime.GOARCH}}
	config.Config.Env = env
	config.RootFS.Type = "layers"
	for _, d := range layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, d.Digest)
		config.History = append(config.History, map[string]string{"created": "1970-01-01T00:00:00Z"})
	}
	d, err := t.PutJSON(MediaConfig, config)
	if err != nil {
		return "", err
	}
	d, err = t.PutJSON(MediaManifest, Manifest{SchemaVersion: 2, MediaType: MediaManifest, Config: d, Layers: layers})
	return d.Digest, err
}

// Commit adds all of the images or none. A staged blob replaces a stored one that is damaged.
func (t *Txn) Commit(additions ...Addition) error {
	contents := make([]*Contents, len(additions))
	for i, a := range additions {
		for _, name := range a.Names {
			if err := CheckName(name); err != nil {
				return err
			}
		}
		var err error
		if contents[i], err = Load(t, a.Digest); err != nil {
			return err
		}
	}
	s := t.store
	return s.edit(func(rs records) error {
		before := slices.Clone(rs)
		for i, a := range additions {
			rs = rs.add(a, contents[i].Descriptor)
		}
		err := t.publish(contents)
		if err == nil {
			err = s.writeIndex(rs)
		}
		if err != nil {
			s.takeBack(before)
			return err
		}
		for i, a := range additions {
			// The image is stored. If this fails, unpack.Ensure does it again before first use.
			if stamps, err := s.stamps(contents[i]); err == nil {
				_ = s.install(rs.find(a.Digest), a.Tree, stamps)
			}
		}
		return nil
	})
}

// takeBack removes the blobs of a failed commit, unless its index reached the disk after all.
func (s *Store) takeBack(before records) {
	if now, err := s.readIndex(); err == nil && len(now) == len(before) {
		_ = s.sweepBlobs(now, new(Report))
	}
}

func (rs records) add(a Addition, manifest Descriptor) records {
	r := rs.find(a.Digest)
	if r == nil {
		r = &record{manifest: manifest, automatic: true, added: time.Now().UTC()}
		rs = append(rs, r)
	}
	r.automatic = r.automatic && a.Automatic
	if a.Recipe != "" {
		r.recipe = a.Recipe
	}
	for _, index := range a.Indexes {
		if !slices.Contains(r.indexes, index) {
			r.indexes = append(r.indexes, index)
		}
	}
	for _, name := range a.Names {
		rs.name(name, r)
	}
	return rs
}

// publish moves staged blobs into the store. A sound blob stays, since replacing it would break other images' seals.
func (t *Txn) publish(contents []*Contents) error {
	done := map[string]bool{}
	for _, c := range contents {
		for _, d := range c.Blobs() {
			if done[d.Digest] {
				continue
			}
			done[d.Digest] = true
			if CopyBlob(io.Discard, t.store, d) == nil {
				continue
			}
			var err error
			if t.store.IsSystem() {
				err = os.Chmod(t.BlobPath(d.Digest), 0o644)
			}
			if err == nil {
				err = durable.Sync(t.BlobPath(d.Digest))
			}
			if err == nil {
				err = os.Rename(t.BlobPath(d.Digest), t.store.blobPath(d.Digest))
			}
			if err != nil {
				return fmt.Errorf("store blob %s: %w", d.Digest, err)
			}
		}
	}
	return durable.Sync(t.store.path(blobsDir))
}

// CopyBlob writes the blob d to w, and fails if its size or digest is wrong.
func CopyBlob(w io.Writer, src Source, d Descriptor) error {
	r, err := src.OpenBlob(d.Digest)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	// Hiding ReadFrom keeps io.Discard from reading 8 KiB at a time.
	_, err = io.CopyBuffer(struct{ io.Writer }{w}, Checked(r, d), make([]byte, 256<<10))
	return err
}
