package runner

import (
	"context"
	"errors"
	"fmt"

	"cordon/internal/detached"
	"cordon/internal/flock"
	"cordon/internal/journal"
	"cordon/internal/locktx"
	"cordon/internal/stage"
)

// UndoStage takes back an applied stage, unless the user has changed something of it since. It returns the record's id.
func (r *Runner) UndoStage(ctx context.Context, info stage.Info) (receipt string, err error) {
	s, err := r.Setting()
	if err != nil {
		return "", err
	}
	held, err := stage.Hold(info, flock.Exclusive, r.config.Progress)
	if err != nil {
		return "", err
	}
	defer held.Close()
	if held.State != stage.Applied {
		return "", fmt.Errorf("stage %s is %s, so there is nothing to undo", info.ID, held.State)
	}
	op := HostOperation{Kind: "undo", Args: []string{info.ID}, Facts: journal.Facts{Stage: info.ID}}
	err = r.record(ctx, s, op, func(record *journal.Record) error {
		receipt = record.ID
		turn, err := r.stages(s).Lock(ctx)
		if err != nil {
			return err
		}
		defer turn.Close()
		plan, err := held.Inverse()
		if err == nil {
			err = turn.Commit(r.config.Init, plan)
		}
		if errors.As(err, new(detached.Conflict)) || errors.Is(err, locktx.ErrConflict) {
			return refusal{fmt.Errorf("stage %s was not undone, since later work would be lost:\n%sput that back as the stage left it, or undo later stages first", info.ID, indented([]string{err.Error()}))}
		} else if err != nil {
			return fmt.Errorf("undo stage %s: %w", info.ID, err)
		}
		return nil
	})
	return receipt, err
}
