package runner

import (
	"context"

	"cordon/internal/journal"
)

// StageRecords returns the records of a stage, oldest first, as Sealed does one.
func (r *Runner) StageRecords(ctx context.Context, stage string) ([]journal.Sealed, error) {
	return r.settled(ctx, func(j *journal.Journal) ([]journal.Sealed, error) { return j.Stage(ctx, stage) })
}

// Links returns the chain's links for these operations, by id.
func (r *Runner) Links(ctx context.Context, ids []string) (map[string][]journal.Link, error) {
	j, err := r.openJournal(ctx)
	if err != nil {
		return nil, err
	}
	return j.Links(ctx, ids)
}
