package runner

import (
	"context"
	"errors"
	"fmt"

	"cordon/internal/detached"
	"cordon/internal/journal"
	"cordon/internal/locktx"
	"cordon/internal/stage"
	"cordon/internal/swap"
)

// Progress is the Config's, for work above the Runner.
func (r *Runner) Progress() stage.Progress { return r.config.Progress }

// Transact journals op around a transaction on the workspace, which is planned while no other can begin.
// If the workspace turns out not to be as planned, nothing changes, and the error is what conflict makes of that.
func (r *Runner) Transact(ctx context.Context, op HostOperation, plan func() (*swap.Plan, error), conflict func(error) error) (receipt string, err error) {
	s, err := r.Setting()
	if err != nil {
		return "", err
	}
	_, err = r.Perform(ctx, s, op, func(record *journal.Record) error {
		receipt = record.ID
		turn, err := r.stages(s).Lock(ctx)
		if err != nil {
			return err
		}
		defer turn.Close()
		planned, err := plan()
		if err == nil {
			err = turn.Commit(r.config.Init, planned)
		}
		if errors.As(err, new(detached.Conflict)) || errors.Is(err, locktx.ErrConflict) {
			return refusal{conflict(err)}
		} else if err != nil {
			return fmt.Errorf("%s: %w", op.Kind, err)
		}
		return nil
	})
	return receipt, err
}
