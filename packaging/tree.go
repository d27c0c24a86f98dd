package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// file is a regular file or, with link, a symbolic link.
type file struct {
	data []byte
	mode int64
	link string
}

func plain(data []byte) file { return file{data: data, mode: 0o644} }

// tree holds files by their relative paths. Directories are implied.
type tree map[string]file

// add puts the files of other below dir.
func (t tree) add(dir string, other tree) {
	for name, f := range other {
		t[path.Join(dir, name)] = f
	}
}

// readFiles returns the files that match pattern, by base name.
func readFiles(pattern string, mode int64) (tree, error) {
	names, _ := filepath.Glob(pattern) // a bad pattern matches nothing
	if len(names) == 0 {
		return nil, fmt.Errorf("no file matches %s; run this from the top of the repository", pattern)
	}
	files := tree{}
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		files[filepath.Base(name)] = file{data: data, mode: mode}
	}
	return files, nil
}

// archive returns a compressed tar in which nothing depends on this machine. Each name starts with prefix.
func (t tree) archive(prefix string, when time.Time) ([]byte, error) {
	entries := tree{}
	for name, f := range t {
		entries[prefix+name] = f
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			entries[prefix+dir+"/"] = file{mode: 0o755}
		}
	}
	if prefix != "" {
		entries[prefix] = file{mode: 0o755}
	}
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		f := entries[name]
		// With no type, a name that ends in a slash is a directory.
		h := &tar.Header{Name: name, Mode: f.mode, Size: int64(len(f.data)), ModTime: when, Uname: "root", Gname: "root", Format: tar.FormatGNU}
		if f.link != "" {
			h.Typeflag, h.Linkname, h.Mode = tar.TypeSymlink, f.link, 0o777
		}
		if err := w.WriteHeader(h); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.data); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return compress(out.Bytes())
}

func compress(data []byte) ([]byte, error) {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}
