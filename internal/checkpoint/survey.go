package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"cordon/internal/filetree"
	"cordon/internal/fileview"
	"cordon/internal/flat"
	"cordon/internal/nolink"
	"cordon/runner"
)

// survey lists the workspace, without sums. An entry is Opaque, and not entered, if it may not be read or if apart says so.
func survey(ctx context.Context, files *runner.Files, apart func(*fileview.Entry) bool) (t filetree.Tree, err error) {
	err = files.Walk(ctx, filetree.Top, func(found *fileview.Entry) (bool, error) {
		e := found.Entry
		if e.Opaque = e.Opaque || e.IsSpecial() || apart(found); e.Opaque {
			e.Sum = ""
		}
		if t = append(t, e); len(t) > filetree.MaxEntries {
			return false, filetree.ErrTooLarge
		}
		return !e.Opaque, nil
	})
	return t, err
}

// record reads the workspace into the store. What the earlier tree covers, or does not, stays so whatever .gitignore says now.
func (st Store) record(ctx context.Context, files *runner.Files, earlier filetree.Snapshot) (filetree.Tree, error) {
	byInode := make(map[uint64]*filetree.Entry, len(earlier.Tree))
	for i := range earlier.Tree {
		byInode[earlier.Tree[i].Stamp.Inode] = &earlier.Tree[i]
	}
	now := filetree.Snapshot{Taken: time.Now().UnixNano()}
	listed, err := survey(ctx, files, func(e *fileview.Entry) bool {
		if old := earlier.Tree.Find(e.Path); old != nil {
			return old.Opaque
		} else if e.Ignored || len(earlier.Tree) == 0 {
			return e.Ignored
		}
		// A new name for what is older than the run, and was not covered, is not the run's to remove.
		if old := byInode[e.Stamp.Inode]; old != nil && (!old.Opaque || old.ModTime == e.ModTime) {
			return old.Opaque
		}
		born := e.Born()
		return born != 0 && earlier.Settled(&filetree.Entry{Stamp: filetree.Stamp{Changed: born}})
	})
	if err != nil {
		return nil, err
	}
	latest, err := flat.ReadFile[filetree.Snapshot](st.path(latestFile), version)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, flat.ErrMalformed) {
		return nil, err
	}
	if _, err := os.Lstat(st.path(objectsDir)); err != nil {
		latest.Tree = nil
	}
	if err := os.MkdirAll(st.path(objectsDir), 0o700); err != nil {
		return nil, err
	}
	objects, err := nolink.Open(st.path(objectsDir))
	if err != nil {
		return nil, err
	}
	defer objects.Close()
	latest.Recall(listed)
	known, complete := st.named(latest.Tree)
	if now.Tree, err = filetree.Keep(ctx, files.Place(), objects, listed, known, st.runner.Progress().Of("recording a checkpoint")); err == nil {
		err = save(st.path(latestFile), now)
	}
	if err != nil && complete {
		st.removeOthers(known)
	}
	return now.Tree, err
}

// delta is what a run changed.
type delta struct {
	Before, After filetree.Tree // the entries that differ, and the directories above them
	Late          []string      // they changed after the run was cut off
	Apart         []string      // they came or went, but no checkpoint covers them
}

// compare takes what changed after end for the user's doing.
func compare(before, after filetree.Tree, end int64) (d delta) {
	needed := map[string]bool{}
	apart := ""
	for old, now := range filetree.Pairs(before, after) {
		name := cmp.Or(old, now).Path
		wasOpaque, isOpaque := old != nil && old.Opaque, now != nil && now.Opaque
		late := now != nil && now.Stamp.Changed > end
		switch {
		case apart != "" && filetree.Within(apart, name):
		case wasOpaque || isOpaque && old == nil:
			if apart = name; wasOpaque != isOpaque {
				d.Apart = append(d.Apart, name)
			}
		case !isOpaque && filetree.Same(old, now):
		case late && old == nil:
			if !now.IsDir() {
				d.Apart = append(d.Apart, name)
			}
		default:
			if late && !now.IsDir() {
				d.Late = append(d.Late, name)
			}
			for ; !needed[name]; name = path.Dir(name) {
				needed[name] = true
			}
		}
	}
	other := func(e filetree.Entry) bool { return !needed[e.Path] || e.Opaque } // what can no longer be read counts as deleted
	d.Before, d.After = slices.DeleteFunc(before, other), slices.DeleteFunc(after, other)
	return d
}
