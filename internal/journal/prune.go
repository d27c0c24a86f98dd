package journal

import (
	"cmp"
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
// The newest record stays, and so does a batch that fails verification. alive says whether a running record has an owner.
func (j *Journal) Prune(ctx context.Context, cutoff time.Time, alive func(id string) bool) (int64, error) {
	var id string
	var outcome Outcome
	var ended int64
	err := j.read(ctx, func(t *transaction) error {
		return t.one("SELECT id, outcome, started_us + ifnull(duration_us, 0) FROM operations ORDER BY seq LIMIT 1", nil, &id, &outcome, &ended)
	})
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return 0, nil
	case err != nil:
		return 0, err
	case ended >= cutoff.Add(-pruneSlack).UnixMicro(), outcome == Running && alive(id):
		return 0, nil
	case outcome == Running:
		if err := j.Abandon(ctx, id); err != nil {
			return 0, err
		}
	}
	var count int64
	err = j.write(ctx, func(w *writer) (err error) {
		count, err = w.prune(cutoff)
		return err
	})
	return count, err
}

func (w *writer) prune(cutoff time.Time) (count int64, err error) {
	// The batch is read with one record more, which stays if no earlier one has to.
	var first int64
	err = w.one(`SELECT coalesce(min(seq) FILTER (WHERE stays), max(seq), 0) FROM (
		SELECT seq, outcome = 'running' OR started_us + ifnull(duration_us, 0) >= ? AS stays
		FROM operations ORDER BY seq LIMIT ?)`, []any{cutoff.UnixMicro(), PruneBatch + 1}, &first)
	if err != nil || first <= w.head.First {
		return 0, err
	}
	var damage error
	batch := walk{transaction: w.transaction, head: w.head, key: w.key, found: func(f Fault) { damage = cmp.Or(damage, error(f)) }}
	if err := batch.through(first - 1); err != nil || damage != nil {
		return 0, cmp.Or(err, damage)
	}
	// The walk has not reached an outcome whose link comes after the batch.
	var r row
	err = w.each("SELECT "+rowColumns+" FROM operations o WHERE seq < ?", []any{first}, r.fields(), func() error {
		count++
		return w.check(&r, w.head, w.key)
	})
	if err != nil {
		return 0, err
	}
	w.head.First, w.head.Base, w.events = batch.next, batch.hash, []Event{{Name: EventPrune}}
	return count, errors.Join(w.exec("DELETE FROM operations WHERE seq < ?", first), w.exec("DELETE FROM chain WHERE seq < ?", first))
}
