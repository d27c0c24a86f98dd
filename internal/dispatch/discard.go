package dispatch

import (
	"context"
	"errors"
	"slices"

	"cordon/internal/handoff"
	"cordon/internal/stage"
	"cordon/runner"
)

// DiscardStages deletes the open stages that a dispatch has made. An applied one stays, so that it can be undone.
func DiscardStages(ctx context.Context, r *runner.Runner, prefix string) error {
	record, err := handoff.Open(ctx, r, prefix)
	if err != nil {
		return err
	}
	defer record.Close()
	s, err := stateOf(record.Info())
	if err != nil {
		return err
	} else if s.Final != nil {
		s.Workers = append(s.Workers, *s.Final)
	}
	infos, err := r.Stages(ctx, true) // a worktree has its own
	for _, info := range infos {
		if info.State == stage.Open && info.ID != s.Caller.Stage && slices.ContainsFunc(s.Workers, func(w Worker) bool { return w.Stage == info.ID }) {
			err = errors.Join(err, stage.Discard(info))
		}
	}
	return err
}
