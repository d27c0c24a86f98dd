// Package hold finds what a step left in the places that the host executes and no mount could protect,
// and sets it aside. It renames and never deletes.
// Its answer is final only when no process of the step is alive.
package hold

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"cordon/internal/rootfile"
	"cordon/sandbox"
)

// MaxFileSize is the largest file that an area can remember.
const MaxFileSize = 16 << 20

const maxDepth = 32 // a deeper directory is one change

// Change is one path that differs from its area's record.
type Change struct {
	Path   string
	Gone   bool
	Before *sandbox.File // what to put back; nil if there was nothing
}

// Changes compares each area below root with its record. After an error it still returns all that it found.
func Changes(root *os.Root, areas []sandbox.Area) ([]Change, error) {
	var all []Change
	var errs []error
	for _, area := range areas {
		w := walk{root: root, area: area, seen: map[string]bool{}}
		w.enter()
		for _, name := range slices.Sorted(maps.Keys(area.Files)) {
			if before := area.Files[name]; !w.seen[name] {
				w.changes = append(w.changes, Change{Path: name, Gone: true, Before: &before})
			}
		}
		all, errs = append(all, w.changes...), append(errs, w.errs...)
	}
	return all, errors.Join(errs...)
}

type walk struct {
	root    *os.Root
	area    sandbox.Area
	seen    map[string]bool
	changes []Change
	errs    []error
}

// enter descends to the area. A link on the way would lead a tool elsewhere, so it is a change itself.
func (w *walk) enter() {
	for i, c := range w.area.Path {
		if c != '/' {
			continue
		}
		parent := w.area.Path[:i]
		info := w.stat(parent)
		if info != nil && info.Mode()&fs.ModeSymlink != 0 {
			w.changes = append(w.changes, Change{Path: parent})
		}
		if info == nil || !info.IsDir() {
			return
		}
	}
	w.visit(w.area.Path, 0)
}

// stat returns nil for a missing path.
func (w *walk) stat(name string) fs.FileInfo {
	var info fs.FileInfo
	err := insist(w.root, path.Dir(name), func() (err error) {
		info, err = w.root.Lstat(name)
		return err
	})
	if err != nil && !rootfile.Absent(err) {
		w.errs = append(w.errs, err)
	}
	return info
}

func (w *walk) visit(name string, depth int) {
	if slices.Contains(w.area.Mounted, name) {
		return
	}
	info := w.stat(name)
	if info == nil {
		return
	}
	before, existed := w.area.Files[name]
	if info.IsDir() && !existed && depth < maxDepth && w.area.Kind != sandbox.Whole {
		for _, entry := range w.list(name) {
			w.visit(name+"/"+entry.Name(), depth+1)
		}
		return
	}
	w.seen[name] = true
	change := Change{Path: name}
	if existed {
		if now, err := Read(w.root, name); err == nil && same(now, before) {
			return
		}
		change.Before = &before
	} else if info.Mode().IsRegular() && w.area.Kind == sandbox.ToolFile && depth == 1 && Inert(name) {
		return
	}
	w.changes = append(w.changes, change)
}

func (w *walk) list(dir string) (entries []fs.DirEntry) {
	err := insist(w.root, dir, func() (err error) {
		var f *os.File
		if f, err = w.root.Open(dir); err == nil {
			entries, err = f.ReadDir(-1)
			_ = f.Close()
		}
		return err
	})
	if err != nil {
		w.errs = append(w.errs, err)
	}
	return entries
}

// Inert reports whether a regular file at the top of a tool's directory is one that the tool only displays.
func Inert(name string) bool {
	base := path.Base(name)
	return base == ".gitignore" || base == "extensions.json" || path.Ext(base) == ".md"
}

// Read returns the regular file or the link at name.
func Read(root *os.Root, name string) (sandbox.File, error) {
	info, err := root.Lstat(name)
	if err != nil {
		return sandbox.File{}, err
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := root.Readlink(name)
		return sandbox.File{Mode: fs.ModeSymlink, Data: []byte(target)}, err
	}
	data, err := rootfile.Read(root, name, MaxFileSize)
	return sandbox.File{Mode: info.Mode().Perm(), Data: data}, err
}

// same reports whether Git would see a and b as one version.
func same(a, b sandbox.File) bool {
	const tracked = fs.ModeSymlink | 0o100
	return a.Mode&tracked == b.Mode&tracked && bytes.Equal(a.Data, b.Data)
}

// insist retries op after reopening dir, which a step may have closed to shelter what it planted.
func insist(root *os.Root, dir string, op func() error) error {
	err := op()
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	info, statErr := root.Lstat(dir)
	if statErr != nil || !info.IsDir() {
		return err
	}
	if chmodErr := root.Chmod(dir, info.Mode().Perm()|0o700); chmodErr != nil {
		return fmt.Errorf("%w, and %w", err, chmodErr)
	}
	return op()
}
