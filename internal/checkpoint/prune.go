package checkpoint

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/flat"
	"cordon/internal/flock"
)

// A workspace keeps so many checkpoints, and all of them go once it has had no run for so long.
const (
	keptCheckpoints = 20
	keptFor         = 30 * 24 * time.Hour
)

// named returns the sums that the tree or a checkpoint names, and whether all of those could be read.
func (st Store) named(latest filetree.Tree) (sums map[string]bool, complete bool) {
	sums = make(map[string]bool, len(latest))
	add := func(t filetree.Tree) {
		for i := range t {
			if t[i].IsFile() && t[i].Sum != "" {
				sums[t[i].Sum] = true
			}
		}
	}
	add(latest)
	infos, err := st.List()
	for _, info := range infos {
		t, readErr := trees(info)
		add(t)
		err = errors.Join(err, readErr)
	}
	return sums, err == nil
}

func (st Store) removeOthers(sums map[string]bool) {
	dir, err := os.Open(st.path(objectsDir))
	if err != nil {
		return
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	for _, name := range names {
		if sum, _ := hex.DecodeString(name); !sums[string(sum)] {
			_ = os.Remove(filepath.Join(dir.Name(), name))
		}
	}
}

// prune removes the oldest checkpoints, and what nothing needs any more. The next one takes what it fails on.
func (st Store) prune() {
	infos, _ := st.List()
	infos = slices.DeleteFunc(infos, running)
	for _, info := range infos[min(len(infos), keptCheckpoints):] {
		_ = remove(info)
	}
	entries, _ := os.ReadDir(st.dir)
	for _, entry := range entries {
		_, err := os.Lstat(filepath.Join(st.dir, entry.Name(), infoFile))
		if errors.Is(err, fs.ErrNotExist) && entry.Name() != objectsDir { // half made, or half removed
			_ = durable.RemoveAll(st.path(entry.Name()))
		}
	}
	if latest, err := flat.ReadFile[filetree.Snapshot](st.path(latestFile), version); err == nil || errors.Is(err, fs.ErrNotExist) {
		if sums, complete := st.named(latest.Tree); complete {
			st.removeOthers(sums)
		}
	}
	stores, _ := os.ReadDir(st.home.Checkpoints())
	for _, entry := range stores {
		Store{dir: filepath.Join(st.home.Checkpoints(), entry.Name())}.expire()
	}
}

func running(info Info) bool { return info.State == Running }

// expire removes a store that has been idle for long.
func (st Store) expire() {
	turn, err := flock.Lock(st.dir, flock.Exclusive|flock.NoWait)
	if err != nil {
		return
	}
	defer turn.Close()
	if dir, err := turn.Stat(); err != nil || time.Since(dir.ModTime()) < keptFor {
		return
	}
	infos, err := st.List()
	if err == nil && !slices.ContainsFunc(infos, func(info Info) bool { return running(info) || time.Since(info.undone) < keptFor }) {
		_ = st.discard(infos, true)
	}
}

// discard removes the objects last, so that no file that names one outlasts it.
func (st Store) discard(infos []Info, all bool) error {
	for _, info := range infos {
		if running(info) {
			return stillRunning(info)
		}
	}
	for _, info := range infos {
		if err := remove(info); err != nil {
			return err
		}
	}
	if !all {
		st.prune()
		return nil
	}
	if err := cmp.Or(os.RemoveAll(st.path(latestFile)), durable.Sync(st.dir)); err != nil {
		return err
	}
	return durable.RemoveAll(st.dir)
}

// Discard removes the checkpoints with these ids. With none it removes all, and every copy of the workspace's files.
func (st Store) Discard(ctx context.Context, ids []string) (infos []Info, err error) {
	turn, err := st.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	if _, err := st.runner.Stages(ctx, false); err != nil { // which settles an undo that was cut off
		return nil, err
	}
	if len(ids) == 0 {
		infos, _ = st.List() // a damaged one goes too
	}
	for _, id := range ids {
		info, err := st.find(id, "discard")
		if err != nil {
			return nil, err
		} else if !slices.Contains(infos, info) {
			infos = append(infos, info)
		}
	}
	return infos, st.discard(infos, len(ids) == 0)
}

func stillRunning(info Info) error {
	return fmt.Errorf("the run of checkpoint %s has not ended; end the agent, or close the client of `cordon mcp`", info.ID)
}
