package dispatch

import (
	"context"
	"errors"
	"slices"

	"cordon/internal/conversation"
	"cordon/internal/handoff"
	"cordon/internal/stage"
	"cordon/runner"
)

// Remove deletes a dispatch's record with its workers' conversations, which nothing else lists, and if asked its open stages.
// An applied stage stays, so that it can be undone.
func Remove(ctx context.Context, r *runner.Runner, prefix string, stages bool) error {
	setting, err := r.Setting()
	if err != nil {
		return err
	}
	return handoff.Remove(ctx, r, prefix, func(info handoff.Info) error {
		s, err := stateOf(info)
		if err != nil && stages {
			return err
		} else if stages {
			if err := s.discardStages(ctx, r); err != nil {
				return err
			}
		}
		var errs []error
		for _, w := range s.Workers {
			errs = append(errs, conversation.Store{Home: setting.Home}.RemoveWorker(info.Target.Path, w.Conversation))
		}
		return errors.Join(errs...)
	})
}

func (s state) discardStages(ctx context.Context, r *runner.Runner) error {
	if s.Final != nil {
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
