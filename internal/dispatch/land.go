package dispatch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"cordon/internal/dispatch/plan"
	"cordon/internal/dispatch/worker"
	"cordon/internal/handoff"
	"cordon/internal/journal"
	"cordon/internal/reason"
	"cordon/internal/stage"
	"cordon/internal/termtext"
	"cordon/runner"
)

// land applies the builds as one stage, so that the workspace gets all of them or none.
func (c *coordinator) land(ctx context.Context, builds []build) error {
	if len(builds) == 0 {
		c.Notify("no file was changed, so there is nothing to " + string(c.state.Land))
		return nil
	}
	if err := c.gated(func() error { return c.record.Gate(ctx) }); err != nil {
		return err
	}
	info := c.record.Info()
	applied := slices.ContainsFunc(info.Moves, func(m handoff.Moved) bool { return m.Name == string(Apply) })
	if !applied {
		if err := c.stillOpen(ctx, builds); err != nil {
			return err
		}
	}
	if final := c.state.Final; !applied && (final == nil || final.Basis != info.Basis) {
		if err := c.settle(ctx, builds, info.Basis); err != nil {
			return err
		}
	}
	final := c.state.Final
	if len(final.Checks) > 0 && final.Quality != journal.CheckPassed {
		return failure(FailedAsOne.Errorf("the checks do not pass on the changes as they would be applied, which are in stage %s", final.Stage))
	}
	if !applied {
		if err := c.noteMixed(ctx, builds); err != nil {
			return err
		}
	}
	if mixed := c.state.Mixed; c.state.Land == Commit && len(mixed) > 0 {
		why := Mixed.Errorf("the commit would also take your own uncommitted work in %s; to commit by hand instead, resume with --apply", termtext.List(mixed))
		if err := c.hold(ctx, "commit", *final, why); err != nil {
			return err
		}
	}
	how := runner.Applying{NoIgnored: true, NoGit: true, Session: c.session, Sources: final.Content}
	moved, err := c.advance(ctx, handoff.Move{Name: string(Apply), Stage: final.Stage, How: how, Basis: final.Basis, Saw: final.Content}, func() error {
		found, err := c.Runner.FindStage(ctx, final.Stage, true)
		if err == nil {
			_, err = c.Runner.ApplyStage(ctx, found, how)
		}
		return err
	})
	if errors.Is(err, runner.ErrNeedsWord) {
		why := strings.Replace(err.Error(), runner.ErrNeedsWord.Error(), "that needs your word, so resume at a terminal", 1)
		return &stop{error: NeedsWord.Errorf("%s", why), status: Held}
	} else if err != nil {
		return err
	}
	paths := slices.Clone(moved.Paths) // it lacks the files that only the user's own exclude patterns cover
	for _, b := range builds {
		for _, change := range b.Changes {
			paths = append(paths, change.Path)
		}
	}
	slices.Sort(paths)
	if err := c.update(func(s *state) { s.Applied = slices.Compact(paths) }); err != nil || c.state.Land != Commit || len(moved.Paths) == 0 {
		return err
	}
	commit := handoff.Move{Name: string(Commit), Paths: moved.Paths, Basis: final.Basis}
	moved, err = c.advance(ctx, commit, func() error { return c.commit(ctx, builds, commit.Paths) })
	return cmp.Or(err, c.update(func(s *state) { s.Commit = moved.Commit })) // one that a hook has altered comes with drift
}

// stillOpen fails the builds if the user has meanwhile applied or discarded one, which no resuming would mend.
func (c *coordinator) stillOpen(ctx context.Context, builds []build) error {
	infos, err := c.Runner.Stages(ctx, false)
	for _, b := range builds {
		if i := slices.IndexFunc(infos, func(info stage.Info) bool { return info.ID == b.Stage }); i < 0 && err != nil {
			return err
		} else if i < 0 || infos[i].State == stage.Applied {
			return failure(NothingToLand.Errorf("stage %s has been applied or discarded outside this dispatch; finish by hand, or start a new one", b.Stage))
		}
	}
	return nil
}

func (c *coordinator) advance(ctx context.Context, m handoff.Move, do func() error) (moved handoff.Moved, err error) {
	err = c.gated(func() error {
		moved, err = c.record.Advance(ctx, m, do)
		return err
	})
	if reason.Of(err) == handoff.CheckStale {
		err = failure(err)
	}
	return moved, err
}

// settle chooses the stage to apply. That is a builder's own only if every check has passed on exactly what it would leave in the workspace.
func (c *coordinator) settle(ctx context.Context, builds []build, basis string) (err error) {
	whole, final := c.whole(builds), builds[0].Worker
	unseen := slices.ContainsFunc(whole.Intent.Verification, func(wanted plan.Check) bool {
		return final.Ignored > 0 || !slices.ContainsFunc(final.Checks, func(ran worker.Check) bool { return ran.ID == wanted.Check })
	})
	if len(builds) > 1 || final.Basis != basis || unseen {
		c.Notify("putting the changes together on the workspace as it is now")
		if final, err = c.recheck(ctx, whole, builds, nil); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(builds, func(b build) bool { return b.Ignored > 0 }) {
		c.Notify("changes to files that Git ignores are not applied")
	}
	final.Report = nil
	return c.update(func(s *state) { s.Final, s.Finals = &final, append(s.Finals, final.Stage) })
}

// whole is a task with the scope and the checks of the entire plan, in which a later or a parallel change may have broken an earlier one.
func (c *coordinator) whole(builds []build) plan.Task {
	t := builds[0].task
	t.Intent = plan.Intent{WriteRoots: []string{"."}}
	for _, part := range c.plan.Tasks {
		for _, check := range part.Intent.Verification {
			if !slices.ContainsFunc(t.Intent.Verification, func(have plan.Check) bool { return have.Check == check.Check }) {
				t.Intent.Verification, t.Catalog = append(t.Intent.Verification, check), part.Catalog
			}
		}
	}
	return t
}
