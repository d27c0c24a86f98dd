// Package gocache starts a private Go build cache from a trusted one, without copying what was built.
package gocache

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"cordon/internal/filetree"
	"cordon/internal/nolink"
	"cordon/internal/rootfile"
)

const (
	name     = "go-build" // within a user's cache directory
	maxEntry = 1 << 10
)

// Seed fills the cache directory to from the one at from, and reports whether that had anything. What fails is built again.
//
// Go rewrites the entries of its index, so those are copied. Each output gets a hard link in the new directory kept, which
// outlasts any trimming, and a symbolic link to that. The caller must show kept read-only at the path shown.
func Seed(from, to, kept, shown string) (seeded bool) {
	root, err := os.OpenRoot(from)
	if err != nil {
		return false
	}
	defer root.Close()
	entries, _ := fs.Glob(root.FS(), name+"/??/*-a")
	if len(entries) == 0 || os.MkdirAll(kept, 0o755) != nil {
		return false
	}
	// Go would take an old pass for a new one if a test's files only seemed the same. This is what `go clean -testcache` does.
	if os.WriteFile(place(to, name+"/testexpire.txt"), fmt.Appendln(nil, time.Now().UnixNano()), 0o644) != nil {
		return false
	}
	source, err := nolink.Open(from)
	if err != nil {
		return false
	}
	defer source.Close()
	outputs, err := nolink.Open(kept)
	if err != nil {
		return false
	}
	defer outputs.Close()
	cursor := nolink.Cursor{Top: source}
	defer cursor.Close()
	for _, entry := range entries {
		data, _ := rootfile.Read(root, entry, maxEntry)
		fields := strings.Fields(string(data)) // v1, the action, the output, its size and a time
		if len(fields) != 5 || len(fields[2]) < 2 || strings.ContainsAny(fields[2], "/.") {
			continue
		}
		output := path.Join(name, fields[2][:2], fields[2]+"-d")
		// Go could not finish one that was cut short.
		if e, err := filetree.Look(&cursor, output); err != nil || !e.IsFile() || strconv.FormatInt(e.Size, 10) != fields[3] {
			continue
		}
		if cursor.At(output, func(dir nolink.Dir, file string) error { return dir.Link(file, outputs, file) }) == nil {
			_ = os.Symlink(path.Join(shown, path.Base(output)), place(to, output))
		}
		seeded = os.WriteFile(place(to, entry), data, 0o644) == nil || seeded
	}
	return seeded
}

// place returns the path of a new file, and makes its directory. Making the file reports a failure.
func place(dir, file string) string {
	_ = os.MkdirAll(filepath.Join(dir, path.Dir(file)), 0o755)
	return filepath.Join(dir, file)
}
