package filetree

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"cordon/internal/nolink"
)

// Copying says how to copy a tree.
type Copying struct {
	// Exact keeps every attribute: a file gets a second name where it can, and otherwise its copy has
	// its setuid bits, group and extended attributes too. Without it only root's copies keep an owner.
	Exact    bool
	Sync     bool // flush each file to disk
	Progress Progress
}

type copier struct {
	Copying
	from, to Place
	root     bool
	noClones atomic.Bool
}

// Copy copies the listed entries of from to a place where nothing is yet, and hashes them on the way. Pipes, sockets
// and devices stay behind. It returns the source as it was read, and the copy, entry for entry.
func Copy(ctx context.Context, from, to Place, t Tree, how Copying) (source, made Tree, err error) {
	c := copier{Copying: how, from: from, to: to, root: os.Geteuid() == 0}
	source = slices.DeleteFunc(t, func(e Entry) bool { return e.IsSpecial() })
	made = make(Tree, len(source))
	all := func(*Entry) bool { return true }
	source, err = each(ctx, source, how.Progress, all, nolink.Cursor{Top: from.Dir}, nolink.Cursor{Top: to.Dir, Make: true}, func(w *worker, e *Entry) error {
		i, _ := source.search(e.Path)
		return to.at(&w.to, e.Path, func(dir nolink.Dir, name string) error { return c.entry(w, e, &made[i], dir, name) })
	})
	if err != nil {
		return nil, nil, err
	}
	// A directory gets its mode and time only when it is full, and its parent after it.
	cursor := nolink.Cursor{Top: to.Dir}
	defer cursor.Close()
	made = slices.DeleteFunc(made, func(e Entry) bool { return e.Mode == 0 })
	for i := len(source) - 1; i >= 0 && err == nil; i-- {
		if e := &source[i]; e.IsDir() {
			err = to.at(&cursor, e.Path, func(dir nolink.Dir, name string) error { return c.finishDir(e, &made[i], dir, name) })
		}
	}
	return source, made, err
}

func (c *copier) entry(w *worker, e, made *Entry, dir nolink.Dir, name string) (err error) {
	switch {
	case e.IsDir():
		if *made, err = *e, dir.Mkdir(name); errors.Is(err, fs.ErrExist) { // another worker needed it
			return nil
		}
		return err
	case e.IsLink():
		err = dir.Symlink(e.Sum, name)
	case c.Exact && c.from.at(&w.from, e.Path, func(at nolink.Dir, old string) error { return at.Link(old, dir, name) }) == nil:
		*made = *e
		return nil
	case !e.Opaque:
		err = w.read(c.from, e, func(f nolink.File) error { return c.file(w, f, e, dir, name) })
	}
	if err == nil && e.Opaque && e.Mode != 0 {
		var empty nolink.File
		if empty, err = dir.Create(name, e.Perm()); err == nil {
			e.Sum, err = string(emptySum[:]), empty.Close()
		}
	}
	if err != nil || e.Mode == 0 {
		return err
	}
	return c.finish(e, made, dir, name)
}

func (c *copier) file(w *worker, f nolink.File, e *Entry, dir nolink.Dir, name string) (err error) {
	var out nolink.File
	var cloned bool
	if e.Size == 0 || c.noClones.Load() {
		out, err = dir.Create(name, e.Perm())
	} else if out, cloned, err = dir.Clone(name, e.Perm(), f); !cloned {
		c.noClones.Store(true)
	}
	if err != nil {
		return err
	}
	if cloned {
		err = w.sumClone(f, out, e)
	} else {
		err = w.pour(f, out, e)
	}
	if err == nil && c.Exact {
		f.CopyAttributes(out)
	}
	if err == nil && c.Sync {
		err = out.Sync()
	}
	return errors.Join(err, out.Close())
}

// sumClone reads the clone, unless the sum is known and the original stood still.
func (w *worker) sumClone(original, clone nolink.File, e *Entry) error {
	st, err := original.Stat()
	if err != nil || e.Sum != "" && st.Ctim.Nano() == e.Stamp.Changed {
		return err
	}
	if st, err = clone.Stat(); err != nil {
		return err
	}
	e.Size = st.Size
	return w.sum(clone, e, nil)
}

// pour copies a file's bytes, and leaves a hole for each buffer of zeros.
func (w *worker) pour(from, to nolink.File, e *Entry) error {
	var holes bool
	err := w.sum(from, e, func(part []byte, offset int64) error {
		if len(part) == bufferSize && part[0] == 0 && bytes.Equal(part[1:], part[:len(part)-1]) {
			holes = true
			return nil
		}
		_, err := to.WriteAt(part, offset)
		return err
	})
	if err == nil && holes {
		err = to.Truncate(e.Size)
	}
	return err
}

func (c *copier) finishDir(e, made *Entry, dir nolink.Dir, name string) error {
	if c.Sync || c.Exact {
		out, err := dir.Open(name)
		if err != nil {
			return err
		}
		defer out.Close()
		cursor := nolink.Cursor{Top: c.from.Dir}
		defer cursor.Close()
		if from, old, err := cursor.Parent(Join(c.from.Name, e.Path)); err == nil && c.Exact {
			if original, err := from.Open(old); err == nil {
				original.CopyAttributes(out)
				_ = original.Close()
			}
		}
		if c.Sync {
			if err := out.Sync(); err != nil {
				return err
			}
		}
	}
	return c.finish(e, made, dir, name)
}

// finish gives the copy of e its attributes, and describes it in made.
func (c *copier) finish(e, made *Entry, dir nolink.Dir, name string) error {
	if err := dir.Touch(name, e.ModTime); err != nil {
		return err
	}
	st, err := dir.Stat(name)
	if err != nil {
		return err
	}
	*made = *e
	made.describe(&st)
	mode := e.Mode & 0o7777
	if !c.Exact && e.IsDir() {
		mode = e.Mode&0o1777 | made.Mode&unix.S_ISGID // the place decides which group new files get
	} else if !c.Exact {
		mode = e.Perm()
	}
	reown := (c.root || c.Exact) && (made.UID != e.UID || made.GID != e.GID)
	if reown {
		if err := dir.Chown(name, e.UID, e.GID); err != nil {
			if c.root {
				return err
			}
			mode &^= unix.S_ISUID | unix.S_ISGID // they would grant the user's own rights
		}
	}
	if e.IsLink() || !reown && made.Mode&0o7777 == mode {
		return nil
	}
	if err := dir.Chmod(name, mode); err != nil {
		return err
	}
	st, err = dir.Stat(name)
	made.describe(&st)
	return err
}
