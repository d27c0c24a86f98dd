package dispatch

import (
	"context"
	"fmt"
	"path"
	"slices"

	"cordon/internal/dispatch/plan"
	"cordon/internal/dispatch/worker"
	"cordon/internal/filetree"
	"cordon/internal/stage"
	"cordon/internal/termtext"
	"cordon/runner"
)

func unignored(s *stage.Stage) []filetree.Change { return slices.DeleteFunc(s.Changes(), s.Ignored) }

// conflicts holds builds that cannot all be applied.
func (c *coordinator) conflicts(ctx context.Context, builds []build) error {
	if len(builds) < 2 || c.state.Final != nil {
		return nil
	}
	changes, err := c.ownChanges(ctx, builds)
	if err != nil {
		return err
	}
	first := map[string]ownChange{}
	for _, change := range slices.Backward(changes) {
		first[change.Path] = change
	}
	var found []Conflict
	var paths []string
	for _, change := range changes {
		for name := change.Path; name != filetree.Top; name = path.Dir(name) {
			other, changed := first[name]
			if !changed || other.by == change.by {
				continue
			} else if name == change.Path && !filetree.Same(other.After, change.After) || name != change.Path && change.After != nil && !other.After.IsDir() {
				found, paths = append(found, Conflict{change.Path, [2]string{other.by, change.by}}), append(paths, change.Path)
				break
			}
		}
	}
	if err := c.update(func(s *state) { s.Conflicts = found }); err != nil || len(found) == 0 {
		return err
	}
	return conflict("workers changed %s in different ways", paths)
}

func conflict(format string, paths []string) error {
	return &stop{status: Held, error: Conflicting.Errorf(format+"; nothing is applied, and every stage is kept", termtext.List(paths))}
}

type ownChange struct {
	filetree.Change
	by string
}

// ownChanges lists those of the builds, without what they inherited from a staged caller.
func (c *coordinator) ownChanges(ctx context.Context, builds []build) (changes []ownChange, err error) {
	inherited := map[string]*filetree.Entry{}
	if base := c.state.Caller.Stage; base != "" {
		err = c.Runner.ReadStage(ctx, base, func(s *stage.Stage) error {
			for _, change := range s.Changes() {
				inherited[change.Path] = change.After
			}
			return nil
		})
	}
	for i := 0; i < len(builds) && err == nil; i++ {
		err = c.Runner.ReadStage(ctx, builds[i].Stage, func(s *stage.Stage) error {
			for _, change := range unignored(s) {
				if before, was := inherited[change.Path]; !was || !filetree.Same(before, change.After) {
					changes = append(changes, ownChange{change, builds[i].Name})
				}
			}
			return nil
		})
	}
	return changes, err
}

// recheck puts the builds' changes on a new copy of the workspace, and runs the task's checks there. It calls no provider.
// If without is set, this is only a trial: the files that it names are left out, and a conflict is no obstacle.
func (c *coordinator) recheck(ctx context.Context, t plan.Task, builds []build, without func(path string) bool) (w Worker, err error) {
	w = Worker{Name: "combined", Done: true, Basis: c.record.Info().Basis}
	w.Execution, w.Conformance = builds[0].Execution, builds[0].Conformance
	if w.Stage, err = c.copy(ctx, c.state.Caller.Stage); err != nil {
		return w, err
	}
	for _, b := range builds {
		err := c.Runner.ReadStage(ctx, w.Stage, func(to *stage.Stage) error {
			return c.Runner.ReadStage(ctx, b.Stage, func(from *stage.Stage) error { return graft(ctx, to, from, b.Content, without) })
		})
		if err != nil {
			return w, err
		}
	}
	w.Result, err = worker.Measure(ctx, c.options(w.Name, t, w.Stage), w.Result)
	return w, err
}

func graft(ctx context.Context, to, from *stage.Stage, judged string, without func(string) bool) error {
	if from.Content().Sources != judged {
		return failure(fmt.Errorf("stage %s: %w; review it, and apply it yourself", from.ID, runner.ErrStageChanged))
	}
	changes := slices.DeleteFunc(unignored(from), func(c filetree.Change) bool { return without != nil && !c.After.IsDir() && without(c.Path) })
	moved, err := to.Graft(ctx, from, changes)
	if len(moved) > 0 && without == nil {
		return conflict("the workspace has other changes to %s", moved)
	}
	return err
}
