package swap

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/locktx"
	"cordon/internal/nolink"
	"cordon/internal/rootfile"
	"cordon/internal/termtext"
)

// transaction is a plan at work.
type transaction struct {
	*Plan
	ctx     context.Context
	dir     string
	cursor  nolink.Cursor
	sources map[string]*nolink.Cursor
	found   []filetree.Tree // what was at each item's place
	few     bool
	doubts  []string // what the user must look at after a rollback or a recovery
}

func open(dir string) (*transaction, error) {
	p, err := load(dir)
	if err != nil {
		return nil, err
	}
	root, err := nolink.Open(p.Root)
	if err != nil {
		return nil, err
	}
	count := 0
	for _, item := range p.Items {
		count += len(item.Old) + len(item.New)
	}
	return &transaction{
		Plan: p, ctx: context.Background(), dir: dir, cursor: nolink.Cursor{Top: root},
		sources: map[string]*nolink.Cursor{}, found: make([]filetree.Tree, len(p.Items)), few: count <= filetree.FewFiles,
	}, nil
}

func (t *transaction) close() {
	for _, c := range t.sources {
		c.Close()
		c.Top.Close()
	}
	t.cursor.Close()
	t.cursor.Top.Close()
}

// Run carries out the transaction in dir, or rolls it back. A locktx.ErrConflict names what has changed meanwhile.
func Run(dir string) error {
	t, err := open(dir)
	if err != nil {
		return err
	}
	defer t.close()
	for _, step := range t.steps() {
		if err := step(); exists(dir, committedMark) && err != nil {
			return durable.Explain(err)
		} else if err != nil {
			left, backErr := t.rollBack(err)
			if left != "" {
				err = fmt.Errorf("%w; %s", err, left)
			}
			if backErr != nil {
				return errors.Join(errors.New(err.Error()), backErr) // no longer a mere conflict
			}
			return durable.Explain(err)
		}
	}
	return nil
}

// steps lists the work in pieces, after any of which it can be recovered.
func (t *transaction) steps() []func() error {
	each := func(do func(i int, dir nolink.Dir, name string) error) (steps []func() error) {
		for i, item := range t.Items {
			steps = append(steps, func() error {
				dir, name, err := t.cursor.Parent(item.Path)
				if rootfile.Absent(err) {
					return Changed(path.Dir(item.Path))
				} else if err != nil {
					return err
				}
				return do(i, dir, name)
			})
		}
		return steps
	}
	mark := func(name string) func() error {
		return func() error { return durable.WriteFile(filepath.Join(t.dir, name), nil) }
	}
	then := func(steps ...func() error) []func() error { return steps }
	return slices.Concat(
		then(t.openDirs, t.makeSaved), each(t.check), each(t.save), each(t.build), then(t.sync, mark(swappingMark)),
		each(t.ready), each(t.swap), each(t.checkAgain),
		then(t.sync, mark(gitMark), func() error { return locktx.Commit(t.Git.Ops) }, t.Git.Sync, mark(committedMark), t.finish))
}

// temporary names the new or the old version of an item, beside its place.
func (t *transaction) temporary(i int, which string) string {
	return ".cordon-" + t.Name + "-" + strconv.Itoa(i) + "." + which
}

// openDirs lets the owner write each directory that is to change, and fails early if a mode is not the user's to set.
func (t *transaction) openDirs() error {
	for _, m := range t.Marks {
		if m.OldMode&unix.S_IFMT == unix.S_IFDIR && (m.OldMode != m.NewMode || m.OldMode&0o700 != 0o700) {
			err := t.cursor.At(m.Path, func(dir nolink.Dir, name string) error { return dir.Chmod(name, m.OldMode&0o7777|0o700) })
			if err != nil && !rootfile.Absent(err) {
				return err
			}
		}
	}
	return nil
}

func (t *transaction) makeSaved() error { return os.Mkdir(filepath.Join(t.dir, savedDir), 0o700) }

func (t *transaction) check(i int, dir nolink.Dir, name string) (err error) {
	place := filetree.Place{Dir: dir, Name: name}
	l, err := filetree.List(t.ctx, place, filetree.Options{Insist: true})
	if err != nil {
		return err
	}
	defer l.Close()
	if t.found[i], err = filetree.Hash(t.ctx, place, l.Tree, nil); err != nil {
		return err
	}
	if paths := Differing(t.Items[i].Path, t.Items[i].Old, t.found[i]); len(paths) > 0 {
		return Changed(termtext.List(paths))
	} else if len(t.found[i]) > 0 {
		return dir.Removable(name)
	}
	return nil
}

// Differing lists where two versions of the item at path differ. A pipe or a socket goes with its directory.
func Differing(path string, a, b filetree.Tree) (paths []string) {
	for _, c := range filetree.Changes(a, b) {
		if c.Path == filetree.Top || c.Before != nil || !c.After.IsSpecial() {
			paths = append(paths, filetree.Join(path, c.Path))
		}
	}
	return paths
}

func (t *transaction) place(source, name string) (filetree.Place, error) {
	if t.sources[source] == nil {
		top, err := nolink.Open(source)
		if err != nil {
			return filetree.Place{}, err
		}
		t.sources[source] = &nolink.Cursor{Top: top}
	}
	dir, name, err := t.sources[source].Parent(name)
	return filetree.Place{Dir: dir, Name: name}, err
}

// save keeps the old version, for undoing and for a rollback that finds it gone.
func (t *transaction) save(i int, dir nolink.Dir, name string) error {
	if len(t.found[i]) == 0 {
		return nil
	}
	to, err := t.place(filepath.Join(t.dir, savedDir), strconv.Itoa(i))
	if err != nil {
		return err
	}
	_, err = t.duplicate(filetree.Place{Dir: dir, Name: name}, to, t.found[i], true)
	return err
}

// duplicate copies the entries of want, as they are at from, and returns what it made.
func (t *transaction) duplicate(from, to filetree.Place, want filetree.Tree, exact bool) (filetree.Tree, error) {
	l, err := filetree.List(t.ctx, from, filetree.Options{Insist: true, Skip: func(path string) bool { return want.Find(path) == nil }})
	if err != nil {
		return nil, err
	}
	defer l.Close()
	for wanted, listed := range filetree.Pairs(want, l.Tree) {
		if listed != nil {
			listed.ModTime, listed.UID, listed.GID = wanted.ModTime, wanted.UID, wanted.GID
		}
		if filetree.SameKind(wanted, listed) {
			listed.Mode = wanted.Mode // it may have been opened already
		}
	}
	_, made, err := filetree.Copy(t.ctx, from, to, l.Tree, filetree.Copying{Exact: exact, Sync: t.few})
	return made, err
}

// build makes the new version beside its place, and proves that it is the one that was planned.
func (t *transaction) build(i int, dir nolink.Dir, name string) error {
	item := t.Items[i]
	if len(item.New) == 0 {
		return nil
	}
	from, err := t.place(item.Source, item.From)
	if err != nil {
		return err
	}
	to := filetree.Place{Dir: dir, Name: t.temporary(i, "new")}
	made, err := t.duplicate(from, to, item.New, t.Undoes)
	if err == nil && t.Undoes { // a second name was not read
		made, err = filetree.Scan(t.ctx, to)
	}
	if err != nil {
		return err
	}
	if paths := Differing(item.Path, item.New, made); len(paths) > 0 {
		return Changed("Cordon's copy of " + termtext.List(paths))
	}
	if old := t.found[i].Find(filetree.Top); !t.Undoes && old.IsFile() && made[0].IsFile() {
		return inherit(dir, name, to.Name, old, &made[0])
	}
	return nil
}

// inherit gives a file's new version the owner, group and access list of its old one, as a write in place would.
func inherit(dir nolink.Dir, oldName, newName string, old, made *filetree.Entry) error {
	if old.UID != made.UID || old.GID != made.GID {
		if dir.Chown(newName, old.UID, old.GID) != nil {
			_ = dir.Chown(newName, made.UID, old.GID) // only root can give a file away
		}
	}
	if from, err := dir.Open(oldName); err == nil {
		defer from.Close()
		if to, err := dir.Open(newName); err == nil {
			defer to.Close()
			if from.CopyAttributes(to) {
				return dir.Chmod(newName, made.Perm())
			}
		}
	}
	return nil
}

func (item Item) replaces() bool { return len(item.Old) > 0 && len(item.New) > 0 }

// ready gives a new version the name that the old one gets when they are exchanged.
func (t *transaction) ready(i int, dir nolink.Dir, _ string) error {
	if !t.Items[i].replaces() {
		return nil
	}
	return dir.Rename(t.temporary(i, "new"), t.temporary(i, "old"))
}

// swap leaves no moment in which a replaced path is missing, where the file system allows that.
func (t *transaction) swap(i int, dir nolink.Dir, name string) (err error) {
	item, oldName, newName := t.Items[i], t.temporary(i, "old"), t.temporary(i, "new")
	switch {
	case len(item.New) == 0:
		err = dir.Rename(name, oldName)
	case len(item.Old) == 0:
		err = dir.Rename(newName, name)
	default:
		if err = dir.Exchange(oldName, name); !errors.Is(err, errors.ErrUnsupported) {
			break
		}
		if err = dir.Rename(oldName, newName); err == nil {
			err = dir.Rename(name, oldName)
		}
		if err == nil {
			err = dir.Rename(newName, name)
		}
	}
	if rootfile.Absent(err) || errors.Is(err, fs.ErrExist) {
		return Changed(item.Path)
	}
	return err
}

// checkAgain looks at the old version now that nobody can find it by name.
func (t *transaction) checkAgain(i int, dir nolink.Dir, _ string) error {
	l, err := filetree.List(t.ctx, filetree.Place{Dir: dir, Name: t.temporary(i, "old")}, filetree.Options{Insist: true})
	if err != nil {
		return err
	}
	defer l.Close()
	if !slices.EqualFunc(t.found[i], l.Tree, func(a, b filetree.Entry) bool {
		return a.Path == b.Path && a.Mode == b.Mode && a.Size == b.Size && a.ModTime == b.ModTime && a.Stamp.Inode == b.Stamp.Inode
	}) {
		return Changed(t.Items[i].Path)
	}
	return nil
}

// sync flushes the items' directories, or with many files everything.
func (t *transaction) sync() error {
	flush := nolink.Dir.Sync
	if !t.few {
		flush = nolink.Dir.SyncAll
	}
	if saved := t.sources[filepath.Join(t.dir, savedDir)]; saved != nil {
		if err := flush(saved.Top); err != nil {
			return err
		}
	}
	if !t.few {
		return flush(t.cursor.Top)
	}
	last := ""
	for _, item := range t.Items {
		if parent := path.Dir(item.Path); parent != last {
			last = parent
			if err := t.cursor.At(item.Path, func(dir nolink.Dir, _ string) error { return flush(dir) }); err != nil && !rootfile.Absent(err) {
				return err
			}
		}
	}
	return nil
}
