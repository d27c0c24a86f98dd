package journal

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

const (
	// PruneBatch is the most records that one Prune deletes.
	PruneBatch = 128
	// pruneSlack lets expired records gather, so that most calls only read one row.
	pruneSlack = time.Hour
)

// Prune deletes the oldest records whose operations ended before cutoff, and counts them.
//
// It deletes only a prefix, so what remains has no gap: a record that is running or too young keeps all later ones.
// The newest record stays, so that no sequence number is used again. alive says whether a running record has an owner.
func (j *Journal) Prune(ctx context.Context, cutoff time.Time, alive func(id string) bool) (int64, error) {
	var id string
	var outcome Outcome
	var ended int64
	err := j.db.QueryRowContext(ctx, `SELECT id, outcome, started_us + ifnull(duration_us, 0) FROM operations ORDER BY seq LIMIT 1`).Scan(&id, &outcome, &ended)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return 0, nil
	case err != nil:
		return 0, j.failed("read", err)
	case ended >= cutoff.Add(-pruneSlack).UnixMicro(), outcome == Running && alive(id):
		return 0, nil
	case outcome == Running:
		if err := j.Abandon(ctx, id); err != nil {
			return 0, err
		}
	}
	// The batch is read with one record more, which stays if no earlier one has to.
	result, err := j.db.ExecContext(ctx, `
		DELETE FROM operations WHERE seq < (
			SELECT ifnull(min(seq) FILTER (WHERE stays), max(seq)) FROM (
				SELECT seq, outcome = 'running' OR started_us + ifnull(duration_us, 0) >= ? AS stays
				FROM operations ORDER BY seq LIMIT ?))`, cutoff.UnixMicro(), PruneBatch+1)
	if err != nil {
		return 0, j.failed("prune", err)
	}
	return result.RowsAffected()
}
