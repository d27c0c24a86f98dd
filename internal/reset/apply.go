package reset

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/home"
	"cordon/internal/journal"
	"cordon/internal/stage"
)

// trashPrefix, and then an id, names what no longer counts and is being deleted.
const trashPrefix = ".deleting-"

func isTrash(path string) bool {
	id, found := strings.CutPrefix(filepath.Base(path), trashPrefix)
	return found && isID(id)
}

// alone runs do while nothing else uses the home.
func alone(h home.Home, do func() error) error {
	if err := h.Create(); err != nil && !durable.IsFull(err) {
		return err
	}
	err := h.Alone(func() error {
		// A process that applies a stage may outlive the one that used the home.
		for _, dir := range slices.Concat(children(h.Steps()), children(h.Boxes()), children(h.Stages())) {
			if isDir(dir) && errors.Is(flock.Probe(dir), flock.ErrBusy) {
				return home.ErrInUse
			}
		}
		return do()
	})
	if errors.Is(err, home.ErrInUse) {
		return fmt.Errorf("nothing was deleted, because %w; end it, and try again", err)
	}
	return err
}

// Idle says why Apply would refuse to start.
func Idle(h home.Home) error { return alone(h, func() error { return nil }) }

// Apply deletes the parts of a plan that the user has agreed to. Each directory is first renamed
// out of use, so that the home works whenever this ends.
func Apply(ctx context.Context, o Options, agreed Plan) error {
	var trash []string
	err := alone(o.Home, func() error {
		plan, err := o.plan()
		if err != nil {
			return err
		} else if err := agreed.covers(plan); err != nil {
			return fmt.Errorf("nothing was deleted, because %w; run this again", err)
		}
		if plan.has(stages) || plan.has(checkpoints) { // or a workspace would stay half written
			stores, _ := stage.Stores(o.Home, o.Notify)
			for _, store := range stores {
				if err := store.Settle(ctx); err != nil {
					return fmt.Errorf("nothing was deleted, because %w", err)
				}
			}
		}
		for _, p := range plan.Parts {
			for _, path := range p.paths {
				o.Progress("taking the "+p.Name+" out of use", 0, 0)
				moved, err := setAside(o.Home, path)
				if err != nil {
					return fmt.Errorf("delete the %s: %w; mend that, and run this again", p.Name, err)
				}
				trash = append(trash, moved)
			}
		}
		return nil
	})
	for i, path := range trash {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		o.Progress("deleting", int64(i), int64(len(trash)))
		err = errors.Join(err, o.remove(ctx, path))
	}
	return err
}

// covers says what now holds that the user has not seen.
func (p Plan) covers(now Plan) error {
	for _, part := range now.Parts {
		i := slices.IndexFunc(p.Parts, func(p Part) bool { return p.Name == part.Name })
		if i < 0 {
			return fmt.Errorf("the part %s has appeared since the preview", part.Name)
		}
		for _, w := range part.Unapplied {
			if !slices.Contains(p.Parts[i].Unapplied, w) {
				return fmt.Errorf("%s has appeared since the preview", w.What)
			}
		}
	}
	return nil
}

// setAside takes path out of use, durably, and returns what is left to remove.
func setAside(h home.Home, path string) (string, error) {
	if isTrash(path) {
		return path, nil
	}
	name, parent := trashPrefix+journal.NewID(time.Now()), filepath.Dir(path)
	moved := filepath.Join(h.Data, name) // where no store lists it
	err := os.Rename(path, moved)
	if errors.Is(err, syscall.EXDEV) || errors.Is(err, fs.ErrPermission) { // to change its parent, a directory must be writable
		moved = filepath.Join(parent, name)
		err = os.Rename(path, moved)
	}
	if durable.IsFull(err) { // there is no room even for a name
		moved, err = path, durable.RemoveAll(path)
	}
	if err != nil {
		return "", err
	}
	return moved, durable.Sync(parent)
}

func (o Options) remove(ctx context.Context, path string) error {
	if trial := filepath.Join(path, "trial"); isDir(trial) {
		_ = o.SweepTrial(ctx, trial) // what follows reports a failure
	}
	err := durable.RemoveAll(path)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%s is no longer used, but has files of another user's (%w); remove it as root", path, err)
	}
	return err
}
