package runner

import (
	"cmp"
	"context"

	"cordon/internal/filetree"
	"cordon/internal/flock"
	"cordon/internal/stage"
)

// ChangeKind is what happened to a path.
type ChangeKind string

// The kinds. A rename is two changes.
const (
	Added    ChangeKind = "added"
	Deleted  ChangeKind = "deleted"
	Modified ChangeKind = "modified" // its content, target, mode or type
)

// Change is a path at which a stage differs from the workspace that it was copied from.
type Change struct {
	Path    string     `json:"path"` // from the top of the workspace
	Kind    ChangeKind `json:"kind"`
	Ignored bool       `json:"ignored,omitempty"` // by Git
	Dir     bool       `json:"directory,omitempty"`
}

// ReadStage calls read with one of this workspace's stages, as it is now.
func (r *Runner) ReadStage(ctx context.Context, id string, read func(*stage.Stage) error) error {
	info, err := r.FindStage(ctx, id, true)
	if err != nil {
		return err
	}
	held, err := stage.Hold(info, flock.Shared, r.config.Progress)
	if err != nil {
		return err
	}
	defer held.Close()
	if err := held.Scan(ctx); err != nil {
		return err
	}
	return read(held)
}

// StageChanges lists all that a stage has changed, whatever the Runner's confinement, and also once it is applied.
// It leaves out a directory that comes or goes with the entries that are listed below it.
func (r *Runner) StageChanges(ctx context.Context, id string) (changes []Change, err error) {
	err = r.ReadStage(ctx, id, func(s *stage.Stage) error {
		all := s.Changes()
		for i, c := range all {
			change := Change{Path: c.Path, Kind: Modified, Ignored: s.Ignored(c)}
			if c.Before == nil {
				change.Kind = Added
			} else if c.After == nil {
				change.Kind = Deleted
			}
			change.Dir = cmp.Or(c.Before, c.After).IsDir() && cmp.Or(c.After, c.Before).IsDir()
			if !change.Dir || change.Kind == Modified || i+1 == len(all) || !filetree.Within(c.Path, all[i+1].Path) {
				changes = append(changes, change)
			}
		}
		return nil
	})
	return changes, err
}

// ForkStage returns the id of a new stage with the changes and the base of an open one, which stays as it is, or for "" of the workspace.
// It is the only kind that a role can write, and is never the StageCurrent.
func (r *Runner) ForkStage(ctx context.Context, id string) (string, error) {
	if id == "" {
		return r.OpenStage(ctx, stageOfDispatch)
	}
	s, sc, err := r.steadyScope(ctx)
	if err != nil {
		return "", err
	}
	from, err := r.holdOpen(ctx, id, sc)
	if err != nil {
		return "", err
	}
	defer from.Close()
	if err := from.Scan(ctx); err != nil { // which finds a damaged copy
		return "", err
	}
	from.CloseFiles()
	turn, err := r.stages(s).Lock(ctx)
	if err != nil {
		return "", err
	}
	defer turn.Close()
	made, err := turn.Fork(ctx, from)
	if err != nil {
		return "", err
	}
	defer made.Close()
	return made.ID, nil
}

// DiscardStage deletes one of this workspace's stages, unless it is in use.
func (r *Runner) DiscardStage(ctx context.Context, id string) error {
	r.Wait() // the box of a finished step holds it until that is gone
	info, err := r.FindStage(ctx, id, true)
	if err != nil {
		return err
	}
	return stage.Discard(info)
}
