package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/nolink"
	"cordon/internal/swap"
	"cordon/internal/termtext"
	"cordon/runner"
)

// Undoing says what to do with files that somebody else has changed, during the run or after it.
type Undoing struct {
	Exclude []string // globs, from the top of the workspace, of what stays as it is
	Skip    bool     // leave them all as they are
	Force   bool     // replace them all the same
}

// Conflicts lists what somebody else has changed, and would keep the run from being undone.
func (v *Review) Conflicts(ctx context.Context) ([]string, error) {
	if v.State != Finished {
		return []string{}, nil
	}
	p, err := v.plan(ctx, Undoing{})
	if err != nil {
		return nil, err
	}
	return append([]string{}, p.conflicts...), nil
}

// Undo puts back what the run changed, all or nothing. It returns the id of its record, and what it skipped.
func (v *Review) Undo(ctx context.Context, how Undoing) (receipt string, skipped []string, err error) {
	switch v.State {
	case Running:
		return "", nil, stillRunning(v.Info)
	case Undone:
		return "", nil, fmt.Errorf("checkpoint %s is undone already; `cordon checkpoint redo %s` takes that back", v.ID, v.ID)
	}
	defer func() { _ = durable.RemoveAll(v.path(restoringDir)) }() // it only holds second names
	receipt, err = v.store.runner.Transact(ctx, runner.HostOperation{Kind: "undo", Args: []string{"checkpoint", v.ID}}, func() (*swap.Plan, error) {
		p, err := v.plan(ctx, how)
		if err != nil {
			return nil, err
		} else if len(p.conflicts) > 0 {
			return nil, swap.Changed(termtext.List(p.conflicts))
		}
		skipped = p.skipped
		return &p.Plan, v.gather(ctx, p.Items)
	}, func(err error) error {
		return fmt.Errorf("checkpoint %s was not undone, since other work would be lost:\n  %w\n"+
			"undo later checkpoints first, keep those files with --skip, or replace them with --force; `cordon checkpoint diff %s` lists them all", v.ID, err, v.ID)
	})
	return receipt, skipped, err
}

// gather lays out the items' earlier versions, for the transaction to copy.
func (v *Review) gather(ctx context.Context, items []swap.Item) error {
	source := v.path(restoringDir)
	if err := cmp.Or(durable.RemoveAll(source), os.Mkdir(source, 0o700)); err != nil {
		return err
	}
	top, err := nolink.Open(source)
	if err != nil {
		return err
	}
	defer top.Close()
	cursor := nolink.Cursor{Top: top}
	defer cursor.Close()
	for i := range items {
		item := &items[i]
		item.Source, item.From = source, strconv.Itoa(i)
		for _, e := range item.New {
			err := cursor.At(filetree.Join(item.From, e.Path), func(dir nolink.Dir, name string) error {
				if e.IsDir() {
					return dir.Mkdir(name)
				} else if e.IsLink() {
					return dir.Symlink(e.Sum, name)
				}
				kept := *filetree.Kept(&e)
				from := filetree.Place{Dir: v.objects, Name: kept.Path}
				kept.Path, kept.UID, kept.GID = filetree.Top, uint32(os.Geteuid()), uint32(os.Getegid())
				_, made, err := filetree.Copy(ctx, from, filetree.Place{Dir: dir, Name: name}, filetree.Tree{kept}, filetree.Copying{Exact: true})
				if err == nil && len(made) == 0 {
					err = errors.New("the checkpoint's copy is gone; pass it over with --exclude")
				}
				return err
			})
			if err != nil {
				return fmt.Errorf("restore %s: %w", filetree.Join(item.Path, e.Path), durable.Explain(err))
			}
		}
	}
	return nil
}

// Redo takes an undo back, unless something of it has changed since.
func (v *Review) Redo(ctx context.Context) (receipt string, err error) {
	if v.State != Undone {
		return "", fmt.Errorf("checkpoint %s is not undone, so there is nothing to redo", v.ID)
	}
	return v.store.runner.Transact(ctx, runner.HostOperation{Kind: "redo", Args: []string{"checkpoint", v.ID}}, func() (*swap.Plan, error) {
		return swap.Inverse(v.path(lastDir), swap.NewID())
	}, func(err error) error {
		return fmt.Errorf("checkpoint %s was not redone, since later work would be lost:\n  %w\nput that back as the undo left it, or redo earlier checkpoints first", v.ID, err)
	})
}
