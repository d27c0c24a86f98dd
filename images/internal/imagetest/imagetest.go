// Package imagetest builds the small images that the tests of the image packages share.
package imagetest

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cordon/images"
)

// Entry is one member of a tar.
type Entry struct {
	tar.Header
	Body string
}

// File is a regular file.
func File(name, body string) Entry {
	return Entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(body))}, body}
}

// Dir is a directory.
func Dir(name string) Entry { return Special(tar.TypeDir, name, "").WithMode(0o755) }

// Symlink is a symbolic link.
func Symlink(name, target string) Entry { return Special(tar.TypeSymlink, name, target) }

// Link is a hard link.
func Link(name, target string) Entry { return Special(tar.TypeLink, name, target) }

// Special is an entry without contents.
func Special(kind byte, name, target string) Entry {
	return Entry{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target}}
}

// WithMode is e with another mode.
func (e Entry) WithMode(mode int64) Entry {
	e.Mode = mode
	return e
}

// Must stops the test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Fails stops the test unless err mentions all of the phrases.
func Fails(t testing.TB, err error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Fatalf("error %q lacks %q", err, phrase)
		}
	}
}

// Tar archives the entries.
func Tar(t testing.TB, entries ...Entry) []byte {
	t.Helper()
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, e := range entries {
		Must(t, w.WriteHeader(&e.Header))
		_, err := w.Write([]byte(e.Body))
		Must(t, err)
	}
	Must(t, w.Close())
	return b.Bytes()
}

// Store is an empty store that ends with the test.
func Store(t testing.TB) *images.Store { return images.Open(filepath.Join(t.TempDir(), "images")) }

// Add commits an image of the layers without unpacking it, and returns its digest.
func Add(t testing.TB, s *images.Store, a images.Addition, layers ...[]byte) string {
	t.Helper()
	txn, err := s.Begin()
	Must(t, err)
	defer func() { Must(t, txn.Close()) }()
	var staged []images.Descriptor
	for _, layer := range layers {
		d, err := txn.Put(images.MediaLayer, bytes.NewReader(layer))
		Must(t, err)
		staged = append(staged, d)
	}
	a.Digest, err = txn.Assemble(staged, []string{"PATH=/bin"})
	Must(t, err)
	Must(t, txn.Commit(a))
	return a.Digest
}

// BlobPath is the file of a stored blob.
func BlobPath(s *images.Store, digest string) string {
	return filepath.Join(s.Dir(), "blobs", strings.Replace(digest, ":", "/", 1))
}

// Corrupt changes one byte in the middle of a file, and keeps its size and modification time.
func Corrupt(t testing.TB, path string) {
	t.Helper()
	info, err := os.Stat(path)
	Must(t, err)
	data, err := os.ReadFile(path)
	Must(t, err)
	data[len(data)/2] ^= 1
	Must(t, os.WriteFile(path, data, 0o600))
	Must(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
}

// Contents maps each file under dir to its text, and each link to "-> target".
func Contents(t testing.TB, dir string) map[string]string {
	t.Helper()
	found := map[string]string{}
	Must(t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		name := path[len(dir)+1:]
		if target, err := os.Readlink(path); err == nil {
			found[name] = "-> " + target
			return nil
		}
		data, err := os.ReadFile(path)
		found[name] = string(data)
		return err
	}))
	return found
}
