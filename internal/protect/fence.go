package protect

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"cordon/internal/filetree"
	"cordon/internal/linkpath"
	"cordon/internal/nolink"
	"cordon/internal/reason"
	"cordon/sandbox"
)

// TooManyMounts is the code for roots that lie among more entries than a box can cover.
const TooManyMounts reason.Code = "confinement_too_large"

// Fence makes one step's mounts enforce a Confinement.
//
// A mount needs something to stand on. So where a write root does not exist yet, the nearest directory above it is
// writable, all else in that directory is pinned read-only, and Clear removes what else the step has added there.
type Fence struct {
	*Confinement
	Root          string // the workspace
	Files         string // the host directory that the box shows there
	MountsOnLinks bool

	given, added []sandbox.Mount
	opened       map[string][]string // those directories, with the sorted names that they held
	loose        []Link              // in them, outside the write roots, and held by no mount
}

// Mounts narrows the mounts of a read-only workspace to the read roots, and opens the write roots in them.
func (f *Fence) Mounts(readOnly []sandbox.Mount) ([]sandbox.Mount, error) {
	f.given, f.opened = slices.Clone(readOnly), map[string][]string{}
	for i := range f.given { // a private Git directory may be writable
		f.given[i].ReadOnly = f.given[i].Target != f.Root || !f.Writes(filetree.Top)
	}
	if !f.Writes(filetree.Top) && (!f.Reads(filetree.Top) || !f.ReadOnly()) {
		top, err := nolink.Open(f.Files)
		if err != nil {
			return nil, err
		}
		defer top.Close()
		if err := f.enter(top, filetree.Top, false); err != nil {
			return nil, err
		}
	}
	all := slices.DeleteFunc(f.given, func(m sandbox.Mount) bool {
		return slices.ContainsFunc(f.added, func(own sandbox.Mount) bool {
			return own.Target == m.Target || own.Kind == sandbox.EmptyDir && linkpath.Within(own.Target, m.Target)
		})
	})
	all = append(all, f.added...)
	slices.SortStableFunc(all, func(a, b sandbox.Mount) int { return strings.Compare(a.Target, b.Target) })
	return all, nil
}

// enter deals with a directory on the way to a root. writable is whether the one above it is.
func (f *Fence) enter(dir nolink.Dir, at string, writable bool) error {
	names, err := dir.Names()
	if err != nil {
		return err
	}
	slices.Sort(names)
	open := slices.ContainsFunc(f.Write, func(root string) bool {
		next, _, _ := strings.Cut(strings.TrimPrefix(root, at+"/"), "/")
		_, exists := slices.BinarySearch(names, next)
		return filetree.Within(at, root) && !exists
	})
	if open {
		f.opened[at] = names
	}
	if open != writable {
		f.set(at, open)
	}
	for _, name := range names {
		if err := f.entry(dir, filetree.Join(at, name), open); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		} else if len(f.added) > maxMatches {
			return TooManyMounts.Errorf("the role's roots lie among more than %d other entries, such as those of %s; name that directory as a root", maxMatches, at)
		}
	}
	return nil
}

func (f *Fence) entry(dir nolink.Dir, name string, writable bool) error {
	target := f.Root + "/" + name
	if slices.ContainsFunc(f.given, func(m sandbox.Mount) bool { return m.Target == target && m.Kind != sandbox.Pin }) {
		return nil // it is hidden, or Git's
	}
	st, err := dir.Stat(path.Base(name))
	if err != nil {
		return fmt.Errorf("look at %s: %w", name, err)
	}
	switch e := filetree.Describe(name, &st); {
	case e.IsLink(): // whatever it leads to has its own mount
		if writable && !f.Writes(name) && f.MountsOnLinks {
			f.set(name, false)
		} else if writable && !f.Writes(name) {
			target, err := dir.Readlink(path.Base(name))
			f.loose = append(f.loose, Link{name, target})
			return err
		}
	case f.Writes(name):
		if !writable {
			f.set(name, true)
		}
	case !f.Shows(&e) && e.IsDir():
		f.added = append(f.added, sandbox.Mount{Kind: sandbox.EmptyDir, Target: target, ReadOnly: true, Watched: true})
	case !f.Shows(&e):
		f.added = append(f.added, sandbox.Mount{Kind: sandbox.Content, Target: target, ReadOnly: true, Watched: true})
	case e.IsDir() && (aboveAny(f.Write, name) || !f.Reads(name)):
		sub, err := dir.Sub(path.Base(name))
		if err != nil {
			return fmt.Errorf("open %s: %w", name, err)
		}
		defer sub.Close()
		return f.enter(sub, name, writable)
	case writable:
		f.set(name, false)
	}
	return nil
}

func (f *Fence) set(name string, writable bool) {
	m := sandbox.Mount{Kind: sandbox.Pin, Target: path.Join(f.Root, name), ReadOnly: true, Watched: true}
	if writable {
		m = sandbox.Mount{Kind: sandbox.Bind, Source: path.Join(f.Files, name), Target: m.Target}
	}
	f.added = append(f.added, m)
}

// Clear takes back what no mount could prevent outside the write roots, and lists it. What it cannot take back stays a change.
func (f *Fence) Clear() (undone []string) {
	if len(f.opened) == 0 {
		return nil
	}
	top, err := nolink.Open(f.Files)
	if err != nil {
		return nil
	}
	defer top.Close()
	cursor := nolink.Cursor{Top: top}
	defer cursor.Close()
	for at, known := range f.opened {
		_ = cursor.At(at, func(parent nolink.Dir, _ string) error {
			undone = append(undone, f.clear(parent, at, known)...)
			return nil
		})
	}
	for _, link := range f.loose {
		_ = cursor.At(link.Path, func(dir nolink.Dir, name string) error {
			if now, err := dir.Readlink(name); err == nil && now == link.Target {
				return nil
			}
			undone = append(undone, link.Path)
			return errors.Join(dir.RemoveAll(name), dir.Symlink(link.Target, name))
		})
	}
	slices.Sort(undone)
	return undone
}

func (f *Fence) clear(parent nolink.Dir, at string, known []string) (removed []string) {
	dir, err := parent.Sub(path.Base(at))
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Names()
	for _, name := range names {
		full := filetree.Join(at, name)
		if _, old := slices.BinarySearch(known, name); old || f.Writes(full) {
			continue
		}
		st, _ := dir.Stat(name)
		if e := filetree.Describe(full, &st); e.IsDir() && aboveAny(f.Write, full) {
			removed = append(removed, f.clear(dir, full, nil)...)
		} else if dir.RemoveAll(name) == nil {
			removed = append(removed, full)
		}
	}
	return removed
}
