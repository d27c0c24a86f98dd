package dispatch

import (
	"context"
	"errors"
	"slices"

	"cordon/internal/stage"
	"cordon/runner"
)

// copy forks a stage for checks, and puts it on record, so that it is found after a crash.
func (c *coordinator) copy(ctx context.Context, of string) (string, error) {
	id, err := c.Runner.ForkStage(ctx, of)
	if err != nil {
		return "", err
	}
	return id, c.update(func(s *state) { s.Copies = append(s.Copies, id) })
}

// sweep discards the copies that this run or a killed one has left. It comes when no worker runs.
func (c *coordinator) sweep(ctx context.Context) {
	c.Runner.Wait() // the box of a finished step holds its stage
	if err := discard(Stages(ctx, c.Runner), c.state.scratch()); err != nil {
		c.Notify("a copy that was made for the checks is left in `cordon stage list`: " + err.Error())
	}
}

// scratch lists the stages that hold nobody's work.
func (s state) scratch() []string {
	return slices.DeleteFunc(slices.Clone(s.Copies), func(id string) bool { return slices.Contains(s.Finals, id) })
}

// stages lists all that the dispatch has made.
func (s state) stages() []string {
	ids := slices.Clone(s.Copies)
	for _, w := range s.Workers {
		if w.Stage != s.Caller.Stage {
			ids = append(ids, w.Stage)
		}
	}
	return ids
}

// discard deletes those of the stages that are open.
func discard(infos []stage.Info, ids []string) (err error) {
	for _, info := range infos {
		if info.State == stage.Open && slices.Contains(ids, info.ID) {
			err = errors.Join(err, stage.Discard(info))
		}
	}
	return err
}

// Stages lists those of every workspace, since a worktree has its own. A damaged one is for `cordon stage list` to report.
func Stages(ctx context.Context, r *runner.Runner) []stage.Info {
	infos, _ := r.Stages(context.WithoutCancel(ctx), true)
	return infos
}
