package stage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cordon/internal/detached"
	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/linkpath"
	"cordon/internal/swap"
	"cordon/internal/wire"
)

// Settle waits for a stage that is being applied or undone, and deals with one that was cut off. Usually it costs one system call.
func (st Store) Settle(ctx context.Context) error {
	if _, err := os.Lstat(filepath.Join(st.dir, transactionDir)); err != nil {
		return nil //nolint:nilerr // there is none
	}
	turn, err := st.Lock(ctx)
	if err == nil {
		turn.Close()
	}
	return err
}

// Turn is the right to read the whole workspace into a stage, or to write a stage into it.
type Turn struct {
	Store
	lock *os.File
}

// Lock waits for the turn, and leaves the workspace with no transaction half done.
func (st Store) Lock(ctx context.Context) (*Turn, error) {
	waiting := time.AfterFunc(3*time.Second, func() { st.notify("waiting while another stage of this workspace is opened or applied") })
	lock, err := flock.Await(ctx, st.dir, flock.Exclusive)
	if waiting.Stop(); err != nil {
		return nil, explain("lock the workspace's stages", err)
	}
	t := &Turn{st, lock}
	if err := t.recover(); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close ends the turn.
func (t *Turn) Close() { _ = t.lock.Close() }

func (t *Turn) recover() error {
	dir := filepath.Join(t.dir, transactionDir)
	if _, err := os.Lstat(dir); err != nil {
		return nil //nolint:nilerr // there is none
	}
	r, err := swap.Recover(dir)
	what := "applying or undoing a stage"
	if r.Done != "" && !linkpath.Within(t.dir, r.Done) {
		what = "undoing or redoing a checkpoint"
	}
	switch t.tellLeft(r.Left); {
	case err != nil:
		return fmt.Errorf("%s was cut off, and the workspace could not be put in order: %w; mend that, and run this again", what, err)
	case r.Finished:
		t.notify(what + " was cut off, and has now been finished")
	default:
		t.notify(what + " was cut off, and has been rolled back")
	}
	return nil
}

// Commit carries out the plan with the cordon-init at init. A detached.Conflict means that nothing has changed.
func (t *Turn) Commit(init string, plan *swap.Plan) error {
	dir := filepath.Join(t.dir, transactionDir)
	if err := swap.Begin(dir, plan); err != nil {
		return errors.Join(explain("record the changes", err), durable.RemoveAll(dir))
	}
	err := detached.Run(init, wire.RoleSwap, strings.NewReader(dir), t.lock)
	if _, gone := os.Lstat(dir); err != nil && gone == nil { // that process was killed, or could not roll back
		r, recoverErr := swap.Recover(dir)
		if r.Finished {
			err = nil
		} else {
			t.tellLeft(r.Left)
		}
		err = errors.Join(err, recoverErr)
	}
	if err == nil {
		t.tellLeft(swap.Leftovers(plan.Done))
	}
	return err
}

func (t *Turn) tellLeft(left string) {
	if left != "" {
		t.notify("this is left for you to see to: " + left)
	}
}

// keptAutomatic is how many applied stages of path rules can be undone.
const keptAutomatic = 20

// sweep removes what a dead owner left half made or half removed, and the oldest applied stages of path rules.
func (t *Turn) sweep(ctx context.Context) {
	infos, _ := t.List() // a damaged one stays
	for _, info := range infos {
		if info.Automatic && info.State == Open {
			t.closeAbandoned(ctx, info)
		}
	}
	infos = slices.DeleteFunc(infos, func(info Info) bool { return !info.Automatic || info.State != Applied })
	for _, info := range infos[min(len(infos), keptAutomatic):] {
		_ = Discard(info)
	}
	entries, _ := os.ReadDir(t.dir)
	for _, entry := range entries {
		dir := filepath.Join(t.dir, entry.Name())
		if _, err := os.Lstat(filepath.Join(dir, infoFile)); errors.Is(err, fs.ErrNotExist) && flock.Probe(dir) == nil {
			_ = durable.RemoveAll(dir)
		}
	}
}

// closeAbandoned deals with a path rule's stage if its owner has died. A failure leaves that to the next step.
func (t *Turn) closeAbandoned(ctx context.Context, info Info) {
	s, err := Hold(info, flock.Exclusive, nil)
	if err != nil {
		return
	}
	defer s.Close()
	if s.Scan(ctx) != nil {
		return
	}
	if s.KeepOriginals(); s.Seal() == nil {
		t.notify(fmt.Sprintf("an earlier step was cut off, and its work was not applied; see `cordon stage diff %s`, then apply or discard it", s.ID))
	}
}
