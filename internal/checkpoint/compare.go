package checkpoint

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"cordon/internal/filetree"
	"cordon/internal/fileview"
)

// delta is what changed during a run.
type delta struct {
	Before, After filetree.Tree // the entries that differ, and the directories above them
	Shared        []string      // they may hold somebody else's work
	Apart         []string      // they came or went, but no checkpoint covers them
}

// comparison tells what has become of a checkpoint's tree, and whose doing that is.
type comparison struct {
	before  filetree.Snapshot
	byInode map[uint64]*filetree.Entry
	calls   calls
	shared  map[string]bool
}

func newComparison(info Info, before filetree.Snapshot) (*comparison, error) {
	c := &comparison{before, make(map[uint64]*filetree.Entry, len(before.Tree)), readCalls(info), map[string]bool{}}
	for i := range before.Tree {
		c.byInode[before.Tree[i].Stamp.Inode] = &before.Tree[i]
	}
	noted, err := os.ReadFile(info.path(sharedFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for name := range strings.SplitSeq(string(noted), "\x00") {
		c.shared[name] = true
	}
	return c, nil
}

// apart is for the survey. What the checkpoint covers, or does not, stays so whatever .gitignore says now.
func (c *comparison) apart(e *fileview.Entry) bool {
	old := c.before.Tree.Find(e.Path)
	if old != nil && (old.Opaque || old.Stamp == e.Stamp) {
		return old.Opaque
	} else if old == nil && e.Ignored {
		return true
	}
	born := e.Born()
	if born != 0 && c.foreign(&e.Entry, born) {
		c.shared[e.Path] = true
	}
	if old != nil {
		return false
	}
	// A new name for what is older than the run, and was not covered, is not the run's to remove.
	if was := c.byInode[e.Stamp.Inode]; was != nil && (!was.Opaque || was.ModTime == e.ModTime) {
		return was.Opaque
	}
	return born != 0 && earlier(born, c.before.Taken)
}

// foreign reports whether what happened to a file at that time is neither in the checkpoint nor the work of a call.
func (c *comparison) foreign(e *filetree.Entry, at int64) bool {
	if at > c.before.Taken {
		return !c.calls.cover(at)
	}
	was := c.byInode[e.Stamp.Inode]
	return (was == nil || was.Opaque) && earlier(at, c.before.Taken)
}

// with uses up both trees.
func (c *comparison) with(after filetree.Tree) (d delta) {
	needed := map[string]bool{}
	apart := ""
	for old, now := range filetree.Pairs(c.before.Tree, after) {
		name := cmp.Or(old, now).Path
		wasOpaque, isOpaque := old != nil && old.Opaque, now != nil && now.Opaque
		switch {
		case apart != "" && filetree.Within(apart, name):
		case wasOpaque || isOpaque && old == nil:
			if apart = name; wasOpaque != isOpaque {
				d.Apart = append(d.Apart, name)
			}
		case isOpaque || !filetree.Same(old, now):
			if now != nil && !now.IsDir() && (c.shared[name] || c.foreign(now, now.Stamp.Changed)) {
				d.Shared = append(d.Shared, name)
			}
			for ; !needed[name]; name = path.Dir(name) {
				needed[name] = true
			}
		}
	}
	other := func(e filetree.Entry) bool { return !needed[e.Path] || e.Opaque } // what can no longer be read counts as deleted
	d.Before, d.After = slices.DeleteFunc(c.before.Tree, other), slices.DeleteFunc(after, other)
	return d
}
