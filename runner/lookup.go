package runner

import (
	"context"

	"cordon/internal/journal"
)

// Members returns the id of the session or stage that is, or starts with, prefix, and its records, oldest first, as Sealed does one.
func (r *Runner) Members(ctx context.Context, group journal.Group, prefix string) (id string, found []journal.Sealed, err error) {
	found, err = r.settled(ctx, func(j *journal.Journal) (_ []journal.Sealed, err error) {
		if id, err = j.GroupID(ctx, group, prefix); err != nil {
			return nil, err
		}
		return j.Members(ctx, group, id)
	})
	return id, found, err
}

// Links returns the chain's links for these operations, by id.
func (r *Runner) Links(ctx context.Context, ids []string) (map[string][]journal.Link, error) {
	j, err := r.openJournal(ctx)
	if err != nil {
		return nil, err
	}
	return j.Links(ctx, ids)
}
