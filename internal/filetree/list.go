package filetree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"cordon/internal/nolink"
	"cordon/internal/rootfile"
)

// Limits on one tree.
const (
	MaxEntries = 2_000_000
	maxDepth   = 256
	maxPaths   = 512 << 20 // bytes of all paths together
	maxBytes   = 1 << 40
)

// ErrTooLarge means that a tree is past the limits.
var ErrTooLarge = fmt.Errorf("it has more than %d entries, %d levels, %d MiB of names or 1 TiB of data", MaxEntries, maxDepth, maxPaths>>20)

// Place is where a tree is: the entry Name in Dir, which may be Top.
type Place struct {
	Dir  nolink.Dir
	Name string
}

func (p Place) at(c *nolink.Cursor, path string, do func(dir nolink.Dir, name string) error) error {
	return c.At(Join(p.Name, path), do)
}

// Options say what to list. The functions are called from several goroutines.
type Options struct {
	Skip   func(path string) bool // leave it out
	Opaque func(path string) bool // list it, but do not look inside
	// Insist opens what its owner has closed, until the listing is closed. Otherwise that is Opaque.
	Insist bool
}

// Listing is a tree whose files have no sums yet. It is empty if nothing is at its place.
type Listing struct {
	Tree
	*walk
}

// walk is what the goroutines of one listing share.
type walk struct {
	Options
	place                 Place
	spare                 chan struct{} // holds a token for each further goroutine
	entries, names, bytes atomic.Int64

	mu     sync.Mutex
	opened []Entry // each after its directory
}

// List walks the tree at place. The caller closes the result.
func List(ctx context.Context, place Place, options Options) (*Listing, error) {
	l := &Listing{walk: &walk{Options: options, place: place, spare: make(chan struct{}, workers()-1)}}
	if err := l.visit(ctx, place.Dir, place.Name, Top); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Look describes the entry at path, without its sum. It returns nil if there is none, or a link is on the way.
func Look(c *nolink.Cursor, path string) (*Entry, error) {
	e := &Entry{Path: path}
	err := c.At(path, func(dir nolink.Dir, name string) error {
		st, err := dir.Stat(name)
		e.describe(&st)
		return err
	})
	if rootfile.Absent(err) {
		return nil, nil
	}
	return e, err
}

// Scan lists and hashes a tree, and insists.
func Scan(ctx context.Context, place Place) (Tree, error) {
	l, err := List(ctx, place, Options{Insist: true})
	if err != nil {
		return nil, err
	}
	defer l.Close()
	return Hash(ctx, place, l.Tree, nil)
}

// Opened reports whether Close has anything to do.
func (l *Listing) Opened() bool { return len(l.opened) > 0 }

// Close gives back their modes to the entries that were opened.
func (l *Listing) Close() {
	c := nolink.Cursor{Top: l.place.Dir}
	defer c.Close()
	for _, e := range slices.Backward(l.opened) {
		_ = l.place.at(&c, e.Path, func(dir nolink.Dir, name string) error { return dir.Chmod(name, e.Mode&0o7777) }) // it may be gone
	}
	l.opened = nil
}

func (l *Listing) visit(ctx context.Context, dir nolink.Dir, name, path string) error {
	if l.Skip != nil && l.Skip(path) {
		return nil
	}
	st, err := dir.Stat(name)
	e := Entry{Path: path}
	if e.describe(&st); err == nil && e.IsLink() {
		e.Sum, err = dir.Readlink(name)
	}
	if rootfile.Absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	if e.Opaque = !e.IsLink() && l.Opaque != nil && l.Opaque(path); e.Opaque {
		e.Size = 0
	}
	if l.entries.Add(1) > MaxEntries || l.names.Add(int64(len(path))) > maxPaths || l.bytes.Add(min(e.Size, maxBytes+1)) > maxBytes ||
		strings.Count(path, "/") >= maxDepth {
		return ErrTooLarge
	}
	l.Tree = append(l.Tree, e)
	if e.Opaque || !e.IsDir() && !e.IsFile() {
		return nil
	}
	needed := uint32(0o400)
	if e.IsDir() {
		needed = 0o500
	}
	if l.Insist && e.Mode&needed != needed && dir.Chmod(name, e.Mode&0o7777|needed) == nil {
		l.mu.Lock()
		l.opened = append(l.opened, e)
		l.mu.Unlock()
	}
	if e.IsDir() {
		return l.enter(ctx, dir, name, path)
	}
	return nil
}

// enter lists the directory that is the tree's last entry.
func (l *Listing) enter(ctx context.Context, parent nolink.Dir, name, path string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	self := len(l.Tree) - 1
	dir, err := parent.Sub(name)
	if err == nil {
		defer dir.Close()
		var names []string
		if names, err = dir.Names(); err == nil {
			slices.Sort(names)
			err = l.visitAll(ctx, dir, names, path)
		}
	}
	switch {
	case rootfile.Absent(err):
		l.Tree = l.Tree[:self]
	case errors.Is(err, fs.ErrPermission) && path != Top:
		l.Tree, l.Tree[self].Opaque = l.Tree[:self+1], true
	default:
		return err
	}
	return nil
}

// visitAll hands the later half of what is left to another goroutine, whenever a CPU is spare.
func (l *Listing) visitAll(ctx context.Context, dir nolink.Dir, names []string, path string) error {
	const worthSharing = 8
	for ; len(names) > 0; names = names[1:] {
		if half := len(names) / 2; len(names) >= worthSharing && len(l.spare) < cap(l.spare) {
			select {
			case l.spare <- struct{}{}:
				later, done := &Listing{walk: l.walk}, make(chan error)
				go func() { done <- later.visitAll(ctx, dir, names[half:], path) }()
				err := l.visitAll(ctx, dir, names[:half], path)
				<-l.spare // this goroutine only waits now
				err = cmp.Or(err, <-done)
				l.Tree = append(l.Tree, later.Tree...)
				return err
			default:
			}
		}
		if err := l.visit(ctx, dir, names[0], Join(path, names[0])); err != nil {
			return err
		}
	}
	return nil
}
