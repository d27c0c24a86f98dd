package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/fileview"
	"cordon/internal/flat"
	"cordon/internal/flock"
	"cordon/internal/swap"
	"cordon/runner"
)

// Checkpoint is that of a run in progress. It is safe for concurrent use.
type Checkpoint struct {
	Info
	store Store
	held  *os.File

	mu    sync.Mutex
	busy  int
	timer *time.Timer
	calls *os.File
	spans int64 // in that file
	last  span
}

// Take records the workspace. The checkpoint is on disk when it returns, and the caller finishes it.
func Take(ctx context.Context, r *runner.Runner, session string) (*Checkpoint, error) {
	st, err := StoreOf(r)
	if err != nil {
		return nil, err
	}
	c, err := st.take(ctx, session)
	if err != nil {
		return nil, explain("take a checkpoint before the first write", err)
	}
	return c, nil
}

func (st Store) take(ctx context.Context, session string) (_ *Checkpoint, err error) {
	turn, err := st.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	files, err := st.runner.FilesToRead(ctx, "")
	if err != nil {
		return nil, err
	}
	defer files.Close()
	infos, _ := st.List() // a damaged one is no reason against another
	for _, info := range infos {
		if info.State == CutOff {
			_, _ = st.finish(ctx, files, info) // undoing it tries again, and reports a failure
		}
	}
	d := description{Session: session, Created: time.Now().UnixNano()}
	if _, err := st.record(ctx, files, func(e *fileview.Entry) bool { return e.Ignored }); err != nil {
		return nil, err
	}
	d.Head.Ref, d.Head.Commit = files.Git.Head()
	c := &Checkpoint{Info: Info{dir: st.path(swap.NewID())}, store: st}
	if c.held, err = flock.Dir(c.dir, flock.Exclusive); err != nil {
		return nil, err
	}
	latest, err := os.ReadFile(st.path(latestFile))
	if err == nil {
		err = durable.WriteFile(c.path(beforeFile), latest)
	}
	if err == nil {
		err = cmp.Or(save(c.path(infoFile), d), durable.Sync(st.dir), durable.Sync(st.home.Checkpoints()), durable.Sync(st.home.Data))
	}
	if err == nil {
		c.Info, err = readInfo(c.dir)
	}
	if err == nil {
		c.calls, err = os.OpenFile(c.path(callsFile), os.O_WRONLY|os.O_CREATE, 0o600)
	}
	if err != nil {
		return nil, errors.Join(err, durable.RemoveAll(c.dir), c.held.Close())
	}
	return c, nil
}

// Finish records what the run left, even if ctx has ended. It reports whether the checkpoint is kept, which it is unless nothing has changed.
func (c *Checkpoint) Finish(ctx context.Context) (kept bool, err error) {
	ctx = context.WithoutCancel(ctx)
	defer c.held.Close()
	defer c.calls.Close()
	turn, err := c.store.lock(ctx)
	if err == nil {
		defer turn.Close()
		var files *runner.Files
		if files, err = c.store.runner.FilesToRead(ctx, ""); err == nil {
			defer files.Close()
			kept, err = c.store.finish(ctx, files, c.Info)
		}
	}
	if err != nil {
		return true, explain("finish checkpoint "+c.ID+", which can still be undone", err)
	}
	return kept, nil
}

// finish keeps the changes in place of the whole tree.
func (st Store) finish(ctx context.Context, files *runner.Files, info Info) (kept bool, err error) {
	d, err := st.soFar(ctx, files, info)
	if err != nil {
		return false, err
	}
	if kept = len(d.Before)+len(d.After) > 0; !kept {
		err = remove(info)
	} else if err = save(info.path(changesFile), d); err == nil {
		err = os.Remove(info.path(beforeFile))
	}
	st.prune()
	return kept, err
}

// soFar compares the workspace with the checkpoint of a run that has recorded no end.
func (st Store) soFar(ctx context.Context, files *runner.Files, info Info) (delta, error) {
	before, err := flat.ReadFile[filetree.Snapshot](info.path(beforeFile), version)
	if err != nil {
		return delta{}, err
	}
	c, err := newComparison(info, before)
	if err != nil {
		return delta{}, err
	}
	after, err := st.record(ctx, files, c.apart)
	if err != nil {
		return delta{}, err
	}
	return c.with(after), nil
}

func explain(what string, err error) error {
	if errors.Is(err, filetree.ErrTooLarge) || durable.IsFull(err) {
		return fmt.Errorf("%s: %w; list bulky data in .gitignore, or free some space", what, err)
	}
	return fmt.Errorf("%s: %w", what, err)
}
