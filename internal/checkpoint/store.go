// Package checkpoint records a workspace's tracked and unignored files before a model first writes,
// so that what the run changed can be shown and undone.
//
//	c, err := checkpoint.Take(ctx, r, session)
//	done := c.Busy() // around each call that may write
//	kept, err := c.Finish(ctx)
//
// It never runs Git, and writes nothing to the repository. Hidden and ignored files are neither copied nor restored.
package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/flat"
	"cordon/internal/flock"
	"cordon/internal/home"
	"cordon/internal/swap"
	"cordon/runner"
)

const version = 1

// What a workspace's directory holds, and that of each checkpoint in it. Each file that save writes starts with one byte, its version.
const (
	objectsDir = "objects" // contents by sum; only those that a file below names are known to be on disk
	latestFile = "latest"  // the workspace as it was last read

	infoFile     = "info"    // written last and removed first
	beforeFile   = "before"  // the whole workspace, until the run has ended
	changesFile  = "changes" // from then on
	callsFile    = "calls"   // the spans in which the run could write
	sharedFile   = "shared"  // the paths, each after a zero byte, at which it replaced somebody else's work
	restoringDir = "restoring"
	lastDir      = "last" // the transaction that undid or redid it
)

// State is how far a checkpoint has come.
type State string

// The states.
const (
	Running  State = "running"
	CutOff   State = "cut_off" // the run was killed, and nothing has looked at its changes yet
	Finished State = "finished"
	Undone   State = "undone"
)

// Head is what the repository had checked out.
type Head struct {
	Ref    string `json:"ref,omitempty"`
	Commit string `json:"commit,omitempty"`
}

// description is what is stored about a checkpoint.
type description struct {
	Session string
	Created int64
	Head    Head
}

// Info describes a checkpoint.
type Info struct {
	ID      string    `json:"id"`
	State   State     `json:"state"`
	Session string    `json:"session"`
	Created time.Time `json:"created"`
	Head    Head      `json:"head,omitzero"`

	dir    string
	undone time.Time
}

func (info Info) path(name string) string { return filepath.Join(info.dir, name) }

func save(path string, value any) error { return flat.WriteFile(path, version, value) }

func readInfo(dir string) (Info, error) {
	d, err := flat.ReadFile[description](filepath.Join(dir, infoFile), version)
	info := Info{ID: filepath.Base(dir), State: Finished, Session: d.Session, Created: time.Unix(0, d.Created).UTC(), Head: d.Head, dir: dir}
	if last, err := os.Lstat(info.path(lastDir)); err == nil && swap.Reversible(info.path(lastDir)) {
		info.State, info.undone = Undone, last.ModTime()
	} else if _, err := os.Lstat(info.path(changesFile)); err != nil {
		if info.State = CutOff; errors.Is(flock.Probe(dir), flock.ErrBusy) {
			info.State = Running
		}
	}
	return info, err
}

// Store holds the checkpoints of one workspace.
type Store struct {
	runner    *runner.Runner
	home      home.Home
	root, dir string
}

// StoreOf returns that of the Runner's workspace.
func StoreOf(r *runner.Runner) (Store, error) {
	h, w, err := r.Locate()
	return Store{r, h, w.Root, filepath.Join(h.Checkpoints(), home.Key(w.Root))}, err
}

func (st Store) path(name string) string { return filepath.Join(st.dir, name) }

// lock waits until nobody else changes the store.
func (st Store) lock(ctx context.Context) (*os.File, error) {
	if err := st.home.Create(); err != nil {
		return nil, err
	}
	return flock.Await(ctx, st.dir, flock.Exclusive)
}

// List returns the checkpoints, newest first. With an error it still returns those that it could read.
func (st Store) List() (infos []Info, err error) {
	entries, _ := os.ReadDir(st.dir) // there may be none
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		} else if info, readErr := readInfo(st.path(entry.Name())); readErr == nil {
			infos = append(infos, info)
		} else if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, fmt.Errorf("%w; if that checkpoint is damaged, remove its directory", readErr))
		}
	}
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Or(b.Created.Compare(a.Created), strings.Compare(a.ID, b.ID)) })
	return infos, err
}

// find returns the checkpoint whose id starts with prefix, or for "" the newest in one of the states. Of undone ones that is the last undone.
func (st Store) find(prefix, purpose string, states ...State) (Info, error) {
	infos, err := st.List()
	infos = slices.DeleteFunc(infos, func(info Info) bool {
		return !strings.HasPrefix(info.ID, prefix) || prefix == "" && !slices.Contains(states, info.State)
	})
	switch {
	case prefix == "" && err != nil: // the one that cannot be read may be the one that is meant
		return Info{}, err
	case prefix == "" && len(infos) == 0:
		return Info{}, fmt.Errorf("this workspace has no checkpoint to %s; see `cordon checkpoint list`", purpose)
	case len(infos) == 0:
		return Info{}, errors.Join(fmt.Errorf("this workspace has no checkpoint %q; see `cordon checkpoint list`", prefix), err)
	case prefix != "" && len(infos) > 1:
		return Info{}, fmt.Errorf("%d checkpoints start with %q; give more of the id", len(infos), prefix)
	case len(states) == 1:
		return slices.MaxFunc(infos, func(a, b Info) int { return a.undone.Compare(b.undone) }), nil
	}
	return infos[0], nil
}

func remove(info Info) error {
	if err := os.Remove(info.path(infoFile)); err != nil {
		return err
	}
	return durable.RemoveAll(info.dir)
}

// trees returns what a checkpoint names.
func trees(info Info) (filetree.Tree, error) {
	if info.State == Running || info.State == CutOff {
		before, err := flat.ReadFile[filetree.Snapshot](info.path(beforeFile), version)
		return before.Tree, err
	}
	d, err := flat.ReadFile[delta](info.path(changesFile), version)
	return append(d.Before, d.After...), err
}
