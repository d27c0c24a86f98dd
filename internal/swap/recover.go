package swap

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/hold"
	"cordon/internal/locktx"
	"cordon/internal/nolink"
	"cordon/internal/rootfile"
	"cordon/internal/termtext"
)

// Recovery says what became of a transaction that was cut off.
type Recovery struct {
	Finished bool   // otherwise it was rolled back
	Left     string // what the user must look at, or ""
	Done     string // its plan's, if it had one
}

// Recover finishes the transaction in dir if it was committed, and otherwise rolls it back. It may be cut off itself.
func Recover(dir string) (r Recovery, err error) {
	if !exists(dir, planFile) { // it never began
		return r, durable.RemoveAll(dir)
	}
	t, err := open(dir)
	if err != nil {
		return r, err
	}
	defer t.close()
	if r.Done = t.Done; !exists(dir, committedMark) && exists(dir, gitMark) {
		forward, unsure, err := t.Git.Resume()
		if err == nil && forward {
			err = durable.WriteFile(filepath.Join(dir, committedMark), nil)
		}
		if err != nil {
			return r, err
		} else if unsure {
			t.doubts = []string{"Git has been used since the cut, so see whether `git log` has the stage's commits"}
		}
	}
	if r.Finished = exists(dir, committedMark); r.Finished {
		err = t.finish()
		r.Left = Leftovers(t.Done)
		return r, err
	}
	r.Left, err = t.rollBack(nil)
	return r, err
}

// eachLeft calls do for each item whose directory is still there.
func (t *transaction) eachLeft(do func(i int, dir nolink.Dir, name string) error) error {
	for i, item := range t.Items {
		dir, name, err := t.cursor.Parent(item.Path)
		if err == nil {
			err = do(i, dir, name)
		} else if rootfile.Absent(err) {
			continue
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *transaction) removeTemporary(which string) error {
	var first error
	err := t.eachLeft(func(i int, dir nolink.Dir, _ string) error {
		first = cmp.Or(first, dir.RemoveAll(t.temporary(i, which)))
		return nil
	})
	return cmp.Or(first, err)
}

// finish ends a committed transaction. What it cannot clear up is noted, and blocks nothing.
func (t *transaction) finish() (err error) {
	left := errors.Join(t.openDirs(), t.removeTemporary("old"), t.setMarks(func(m Mark) (uint32, int64) { return m.NewMode, m.NewTime }))
	for _, doubt := range t.doubts {
		left = errors.Join(left, errors.New(doubt))
	}
	if left != nil {
		err = os.WriteFile(filepath.Join(t.dir, leftFile), []byte(left.Error()), 0o600)
	}
	if t.Undoes {
		err = cmp.Or(err, durable.RemoveAll(filepath.Join(t.dir, savedDir)))
	}
	if err = cmp.Or(err, durable.RemoveAll(t.Done), os.MkdirAll(filepath.Dir(t.Done), 0o700)); err == nil {
		err = os.Rename(t.dir, t.Done)
	}
	if err != nil {
		return fmt.Errorf("every change is in place, but recording that failed: %w", err)
	}
	return durable.Sync(filepath.Dir(t.dir))
}

func (t *transaction) setMarks(want func(Mark) (mode uint32, modified int64)) error {
	for _, m := range slices.Backward(t.Marks) {
		mode, modified := want(m)
		err := t.cursor.At(m.Path, func(dir nolink.Dir, name string) error {
			st, err := dir.Stat(name)
			now := uint32(st.Mode) //nolint:unconvert // it is narrower on macOS
			if err != nil || now&unix.S_IFMT != mode&unix.S_IFMT {
				return err
			}
			if modified != 0 {
				_ = dir.Touch(name, modified) // only the owner may, and nothing depends on it
			}
			if now != mode && now == m.OldMode|0o700 && now&unix.S_IFMT == unix.S_IFDIR { // as openDirs left it
				return dir.Chmod(name, mode&0o7777)
			}
			return nil
		})
		if err != nil && !rootfile.Absent(err) {
			return err
		}
	}
	return nil
}

// rollBack puts everything back, at once after a failure or, with no cause, after a cut.
// The directories' times then stay, since the old ones would hide a later change.
func (t *transaction) rollBack(cause error) (left string, err error) {
	atOnce := cause != nil
	if exists(t.dir, gitMark) && !errors.Is(cause, locktx.ErrConflict) {
		err = t.Git.RollBack()
	}
	if err == nil && exists(t.dir, swappingMark) {
		if err = t.openDirs(); err == nil {
			err = t.putAllBack(!atOnce)
		}
		if err == nil { // without this mark, a missing new version no longer means that it is in place
			err = errors.Join(t.sync(), os.Remove(filepath.Join(t.dir, swappingMark)), durable.Sync(t.dir))
		}
	}
	if err == nil {
		err = t.removeTemporary("new")
	}
	if err == nil {
		err = t.setMarks(func(m Mark) (uint32, int64) {
			if atOnce && m.OldMode&unix.S_IFMT == unix.S_IFDIR {
				return m.OldMode, m.OldTime
			}
			return m.OldMode, 0
		})
	}
	if left = strings.Join(t.doubts, "; "); err != nil {
		return left, fmt.Errorf("roll back: %w", err)
	}
	return left, durable.RemoveAll(t.dir)
}

// putAllBack also keeps the saved versions, if it could not put back every one.
func (t *transaction) putAllBack(cutOff bool) error {
	var held, missed []string
	for i, item := range t.Items {
		dir, name, err := t.cursor.Parent(item.Path)
		var aside bool
		if err == nil {
			aside, err = t.putBack(i, dir, name, cutOff)
		}
		switch {
		case errors.Is(err, errEdited) || rootfile.Absent(err):
			missed = append(missed, fmt.Sprintf("%s (%d)", item.Path, i))
		case err != nil:
			return err
		case aside:
			held = append(held, item.Path+t.heldSuffix())
		}
	}
	if len(held) > 0 {
		t.doubts = append(t.doubts, "what was written meanwhile is now in "+termtext.List(held))
	}
	if len(missed) == 0 {
		return nil
	}
	kept := filepath.Join(filepath.Dir(t.Done), "saved-"+t.Name)
	t.doubts = append(t.doubts, fmt.Sprintf("these were moved or edited meanwhile and may still be the stage's versions: %s; their earlier ones are in %s, by number", termtext.List(missed), kept))
	if !exists(t.dir, savedDir) {
		return nil
	}
	return cmp.Or(os.MkdirAll(filepath.Dir(kept), 0o700), os.Rename(filepath.Join(t.dir, savedDir), kept))
}

var errEdited = errors.New("it is neither the old version nor the new one")

func (t *transaction) heldSuffix() string { return "." + t.Name + hold.Suffix }

// putBack returns one item to its old version. It reports whether it had to set somebody's version aside.
func (t *transaction) putBack(i int, dir nolink.Dir, name string, cutOff bool) (aside bool, err error) {
	item, oldName, newName := t.Items[i], t.temporary(i, "old"), t.temporary(i, "new")
	has := func(name string) bool {
		_, err := dir.Stat(name)
		return err == nil
	}
	if item.replaces() && has(oldName) && !has(newName) { // only its content tells whether it was exchanged
		waiting, err := filetree.Scan(t.ctx, filetree.Place{Dir: dir, Name: oldName})
		if err == nil && len(filetree.Changes(item.New, waiting)) == 0 {
			err = dir.Rename(oldName, newName)
		}
		if err != nil {
			return false, err
		}
	}
	if cutOff && len(item.Old) > 0 && !has(oldName) && (!has(newName) || !has(name)) {
		if err := t.fetchOld(i, dir, name); err != nil {
			return false, err
		}
	}
	placed := len(item.New) > 0 && !has(newName) && (len(item.Old) == 0 || has(oldName))
	if (placed || has(oldName)) && has(name) {
		now, err := filetree.Scan(t.ctx, filetree.Place{Dir: dir, Name: name})
		as := newName
		if aside = err != nil || !placed || len(filetree.Changes(item.New, now)) > 0; aside {
			as = name[:min(len(name), 200)] + t.heldSuffix()
		}
		if err := dir.Rename(name, as); err != nil {
			return false, err
		}
	}
	if has(oldName) {
		err = dir.Rename(oldName, name)
	}
	return aside, err
}

// fetchOld brings back the saved version of an item that was swapped out, if somebody has tidied its old one away.
func (t *transaction) fetchOld(i int, dir nolink.Dir, name string) error {
	item, partial := t.Items[i], t.temporary(i, "saved")
	now, err := filetree.Scan(t.ctx, filetree.Place{Dir: dir, Name: name})
	if err != nil || len(Differing(name, item.Old, now)) == 0 {
		return err
	} else if len(now) > 0 && len(filetree.Changes(item.New, now)) > 0 {
		return errEdited
	}
	from, err := t.place(filepath.Join(t.dir, savedDir), strconv.Itoa(i))
	if err = cmp.Or(err, dir.RemoveAll(partial)); err != nil {
		return err
	}
	saved, err := filetree.Scan(t.ctx, from)
	if err == nil {
		_, err = t.duplicate(from, filetree.Place{Dir: dir, Name: partial}, saved, true)
	}
	if err != nil {
		return err
	}
	return dir.Rename(partial, t.temporary(i, "old"))
}
