package dispatch

import (
	"context"
	"errors"

	"cordon/internal/conversation"
	"cordon/internal/handoff"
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
		if !stages { // even a damaged record can go
			err = discard(Stages(ctx, r), s.scratch())
		} else if err == nil {
			infos, listErr := r.Stages(ctx, true)
			err = errors.Join(listErr, discard(infos, s.stages()))
		}
		if err != nil {
			return err
		}
		var errs []error
		for _, w := range s.Workers {
			errs = append(errs, conversation.Store{Home: setting.Home}.RemoveWorker(info.Target.Path, w.Conversation))
		}
		return errors.Join(errs...)
	})
}
