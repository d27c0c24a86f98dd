package fileview

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"

	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/nolink"
	"cordon/internal/protect"
)

// Version is what a path held when a write was planned.
type Version struct {
	Path    string // with the links resolved
	Exists  bool
	Data    []byte
	Changed int64 // as in its filetree.Stamp
}

// Resolve returns the path from the top, with no link in it, that a path leads to. It need not exist.
func (v *View) Resolve(name string) (string, error) {
	r, err := v.locate(name)
	if err != nil {
		return "", err
	}
	defer r.close()
	return r.end().Path, nil
}

// Current returns what a write would replace, or says why the path cannot be written.
func (v *View) Current(name string) (Version, error) {
	r, err := v.locate(name)
	if err != nil {
		return Version{}, err
	}
	defer r.close()
	now, f, err := r.current()
	if f != nil {
		f.Close()
	}
	if err == nil && strings.HasSuffix(name, "/") {
		err = errors.New("it ends in a slash; name a file")
	}
	return now, about(name, err)
}

// current also returns the file, if there is one.
func (r *route) current() (now Version, f *File, err error) {
	h := r.end()
	now = Version{Path: h.Path, Exists: h.Mode != 0, Changed: h.Stamp.Changed}
	if r.ReadOnly {
		return now, nil, unix.EROFS
	} else if h.IsDir() {
		return now, nil, ErrDirectory
	} else if !r.Role.Writes(h.Path) {
		return now, nil, Refusal{Reason: r.Role.WriteScope() + "; report what else needs changing"}
	} else if r.Role != nil && r.Stage == "" {
		return now, nil, Refusal{Reason: "a role writes only in a stage"}
	}
	for _, name := range append(r.aliases, h.Path) {
		switch o := r.Rules.Judge(name, protect.Edit{}); {
		case o != nil && o.Final:
			return now, nil, Refusal{Reason: o.Reason + "; leave it as it is"}
		case o != nil && r.Stage == "":
			return now, nil, Refusal{Reason: "it is protected, since the user's own tools would execute it; tell the user what to change"}
		}
	}
	if !now.Exists {
		return now, nil, nil
	} else if f, err = r.open(); err != nil {
		return now, nil, err
	} else if !r.permits(&h.st, mayWrite) || !r.parent().dir.Writable(h.name()) {
		return now, f, errors.New("its mode or its file system makes it read-only")
	}
	now.Data, err = f.all(MaxSize)
	return now, f, err
}

// Write replaces the file in one step, or makes it with its directories. It fails with ErrChanged unless the path is still as it was.
func (v *View) Write(ctx context.Context, name string, was Version, data []byte) error {
	if len(data) > MaxSize {
		return about(name, ErrTooLarge)
	}
	turn, err := flock.Await(ctx, v.Lock, flock.Exclusive)
	if err != nil {
		return err
	}
	defer turn.Close()
	r, err := v.locate(name)
	if err != nil {
		return err
	}
	defer r.close()
	now, old, err := r.current()
	if old != nil {
		defer old.Close()
	}
	if err == nil && (now.Path != was.Path || now.Exists != was.Exists || !bytes.Equal(now.Data, was.Data)) {
		err = ErrChanged
	}
	if err == nil {
		err = r.write(old, data)
	}
	return durable.Explain(about(name, err))
}

func (r *route) write(old *File, data []byte) error {
	made, err := r.makeParents()
	if err == nil {
		err = r.replace(old, data)
	}
	for i := len(made) - 1; i >= 0; i-- {
		if dir := r.hops[made[i]-1].dir; err != nil {
			_ = dir.Rmdir(r.hops[made[i]].name()) // somebody may have filled it
		} else {
			_ = dir.Sync() // the file is in place either way
		}
	}
	return err
}

// makeParents returns the hops that it has made.
func (r *route) makeParents() (made []int, err error) {
	for i := 1; i < len(r.hops)-1; i++ {
		above, h := &r.hops[i-1], &r.hops[i]
		if h.dir != nil {
			continue
		} else if !r.permits(&above.st, mayWrite) {
			return made, unix.EACCES
		} else if err := above.dir.MkdirMode(h.name(), 0o777); errors.Is(err, fs.ErrExist) {
			return made, ErrChanged
		} else if err != nil {
			return made, err
		}
		made = append(made, i)
		dir, err := above.dir.Sub(h.name())
		if err != nil {
			return made, err
		}
		h.dir = &dir
		names, err := dir.Names()
		if len(names) > 0 { // a step may have swapped in one that root must not give away
			return made, ErrChanged
		} else if err == nil && r.root {
			err = dir.Chown(".", r.owner.Uid, r.groupIn(above))
		}
		st, statErr := dir.Stat(".")
		if h.describe(st); err != nil || statErr != nil {
			return made, cmp.Or(err, statErr)
		}
	}
	return made, nil
}

// groupIn is the group of what a step of root's makes in a directory.
func (r *route) groupIn(dir *hop) uint32 {
	if dir.Mode&unix.S_ISGID != 0 {
		return dir.GID
	}
	return r.owner.Gid
}

// replace puts a new file in place, and takes it back if the old one or its directory turns out to have moved on.
func (r *route) replace(old *File, data []byte) error {
	dir, name, temporary := *r.parent().dir, r.end().name(), ".cordon-"+strings.ToLower(rand.Text())+".new"
	if !r.permits(&r.parent().st, mayWrite) {
		return unix.EACCES
	}
	mode := uint32(0o666)
	if old != nil {
		mode = 0o600
	}
	f, err := dir.Create(temporary, mode)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Unlink(temporary) }() // it is the old version by then, or gone
	if err := cmp.Or(r.fill(f, old, data), f.Close(), r.steady(), old.isAt(dir, name)); err != nil {
		return err
	}
	put, takeBack := dir.Rename, dir.Rename
	if old != nil {
		put, takeBack = dir.Exchange, dir.Exchange
	}
	switch err = put(temporary, name); {
	case old != nil && errors.Is(err, errors.ErrUnsupported):
		err = dir.Replace(temporary, name)
	case errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist):
		err = ErrChanged
	case err == nil:
		if err = cmp.Or(r.steady(), old.isAt(dir, temporary)); err != nil {
			_ = takeBack(name, temporary) // it fails only if somebody has removed one of them
		}
	}
	if err == nil {
		_ = dir.Sync() // the file is in place either way
	}
	return err
}

// isAt fails unless the file, if there is one, has this name and has not been written since it was opened.
func (f *File) isAt(dir nolink.Dir, name string) error {
	if f == nil {
		return nil
	} else if st, err := dir.Stat(name); err != nil || st.Ino != f.Stamp.Inode || st.Size != f.Size || st.Mtim.Nano() != f.ModTime {
		return ErrChanged
	}
	return nil
}

// fill gives a new file its content, and the owner, access list and mode that a write in place would leave.
func (r *route) fill(f nolink.File, old *File, data []byte) (err error) {
	if _, err = f.WriteAt(data, 0); err != nil {
		return err
	}
	if old != nil {
		if err := f.Chown(int(old.UID), int(old.GID)); err != nil {
			_ = f.Chown(-1, int(old.GID)) // only root can give a file away
		}
		old.file.CopyAttributes(f)
		err = f.Chmod(old.Perm())
	} else if r.root {
		err = f.Chown(int(r.owner.Uid), int(r.groupIn(r.parent())))
	}
	return cmp.Or(err, f.Sync())
}
