package locktx

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"time"

	"cordon/internal/durable"
	"cordon/internal/rootfile"
)

// Reversible is a transaction, and for each of its operations the one that undoes it.
type Reversible struct{ Ops, Back []Op }

// Current returns the file that op is about, or nil, and when it was written.
func (op Op) Current() (data []byte, written time.Time, err error) {
	root, err := os.OpenRoot(op.Dir)
	if err != nil {
		return nil, written, err
	}
	defer root.Close()
	info, err := root.Stat(op.Path)
	if rootfile.Absent(err) || err == nil && info.IsDir() {
		return nil, written, nil
	} else if err != nil {
		return nil, written, err
	}
	data, err = rootfile.Read(root, op.Path, math.MaxInt32)
	return data, info.ModTime(), err
}

// result is the version that op leaves.
func (op Op) result() Version {
	switch op.Action {
	case Write:
		return VersionOf(append([]byte{}, op.Data...))
	case Remove:
		return Version{}
	case Keep:
	}
	return op.Expect
}

// Reverse reads what ops would replace.
func Reverse(ops []Op) (Reversible, error) {
	r := Reversible{Ops: ops}
	for _, op := range ops {
		data, written, err := op.Current()
		if err != nil {
			return r, err
		}
		back := Op{Dir: op.Dir, Path: op.Path, Expect: op.result()}
		switch {
		case VersionOf(data) != op.Expect:
			return r, op.conflict()
		case op.Action == Keep:
		case data == nil:
			back.Action = Remove
		default:
			back.Action, back.Data, back.Time = Write, data, written.UnixNano()
		}
		r.Back = append(r.Back, back)
	}
	return r, nil
}

// Inverse is the transaction that undoes r.
func (r Reversible) Inverse() Reversible { return Reversible{r.Back, r.Ops} }

// Sync flushes the directories that the transaction has changed.
func (r Reversible) Sync() error {
	var dirs []string
	for _, op := range r.Ops {
		dirs = append(dirs, path.Dir(op.full()))
	}
	slices.Sort(dirs)
	for _, dir := range slices.Compact(dirs) {
		if err := durable.Sync(dir); err != nil && !rootfile.Absent(err) {
			return err
		}
	}
	return nil
}

// progress sorts the operations that change a file by its state: as before, as after, or neither.
func (r Reversible) progress() (pending, done, other []int, err error) {
	for i, op := range r.Ops {
		data, _, err := op.Current()
		switch version := VersionOf(data); {
		case errors.Is(err, fs.ErrNotExist) || op.result() == op.Expect:
		case err != nil:
			return nil, nil, nil, err
		case version == op.Expect:
			pending = append(pending, i)
		case version == op.result():
			done = append(done, i)
		default:
			other = append(other, i)
		}
	}
	return pending, done, other, nil
}

func (r Reversible) commit(ops []Op, which []int) error {
	var chosen []Op
	for _, i := range which {
		chosen = append(chosen, ops[i])
	}
	if err := Commit(chosen); err != nil {
		return err
	}
	return r.Sync()
}

// RollBack undoes whatever part of the transaction took place.
func (r Reversible) RollBack() error {
	_, done, _, err := r.progress()
	if err != nil {
		return err
	}
	return r.commit(r.Back, done)
}

// Resume removes the locks of a transaction that was cut off. If more than an index has changed since it began, by it or by
// the user, going back could pull commits from under them, so it goes forward. unsure means that it left Git to the user.
func (r Reversible) Resume() (forward, unsure bool, err error) {
	for i, op := range r.Ops {
		if err := removeLock(op, r.Back[i]); err != nil {
			return false, false, err
		}
	}
	pending, done, other, err := r.progress()
	notIndex := func(i int) bool { return path.Base(r.Ops[i].Path) != "index" }
	switch {
	case err != nil || !slices.ContainsFunc(slices.Concat(done, other), notIndex):
		return false, false, err
	case len(done) == 0:
		return true, true, nil
	}
	return true, false, r.commit(r.Ops, pending)
}

// removeLock removes a lock that holds the start of either operation's data, and that stands still, as no live Git's does.
func removeLock(op, back Op) error {
	lock := Op{Dir: op.Dir, Path: op.Path + ".lock"}
	data, written, _ := lock.Current() // one that cannot be read is not ours
	if data == nil || !bytes.HasPrefix(op.Data, data) && !bytes.HasPrefix(back.Data, data) {
		return nil
	}
	time.Sleep(min(patience, time.Until(written.Add(patience))))
	if still, again, _ := lock.Current(); still == nil || !again.Equal(written) {
		return nil
	}
	root, err := os.OpenRoot(op.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return root.Remove(lock.Path)
}
