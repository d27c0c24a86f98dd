package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"cordon/internal/signkey"
)

// The names of events.
const (
	EventIntent  = "intent"
	EventOutcome = "outcome"
	EventPrune   = "prune"
	EventProbe   = "probe" // Touch changed nothing
)

// Event is a committed change.
type Event struct {
	Name   string
	Sealed []byte // the record of an intent or an outcome, in printable ASCII
	Head   Head   // the journal's, after the change
}

// Unwitnessed is the witness's error. The change itself is on disk.
type Unwitnessed struct{ error }

func (u Unwitnessed) Unwrap() error { return u.error }

// writer extends the chain from a head that the key signed. It believes nothing else that is
// stored without checking it, so what it signs never covers up a change by hand.
type writer struct {
	*transaction
	key    *signkey.Key
	head   Head
	events []Event
}

// write commits what do changes, with a new head.
func (j *Journal) write(ctx context.Context, do func(*writer) error) error {
	var w writer
	err := j.transact(ctx, writing, func(t *transaction) (err error) {
		w.transaction = t
		if w.head, w.key, err = j.ownHead(t); err != nil {
			return err
		}
		if err = w.ready(); err == nil {
			err = do(&w)
		}
		if err != nil || len(w.events) == 0 {
			return err
		}
		err = w.sign("UPDATE head SET signed = ?")
		j.signed = w.head
		return err
	})
	if err != nil || j.hooks.Witness == nil {
		return j.failed("write to", err)
	}
	for _, event := range w.events {
		event.Head = w.head
		if err := j.hooks.Witness(event); err != nil {
			return Unwitnessed{err}
		}
	}
	return nil
}

// ready refuses a journal in which a write could be undone, or would not be the next link.
func (w *writer) ready() error {
	var last, triggers int64
	err := w.one(`SELECT max(ifnull((SELECT max(seq) FROM chain), 0), ifnull((SELECT max(seq) FROM operations), 0)),
		(SELECT count(*) FROM sqlite_schema WHERE type NOT IN ('table', 'index', 'view'))`, nil, &last, &triggers)
	switch {
	case err != nil:
		return err
	case triggers > 0:
		return Fault{Problem: BadFormat, Detail: "a trigger was added to it, which could drop or change a record; keep a copy, and remove it with sqlite3's DROP TRIGGER"}
	case last > w.head.Last:
		return Fault{Problem: Inserted, Seq: last, Detail: fmt.Sprintf("it has a row numbered %d, though its signed head ends at %d; keep a copy, "+
			"and remove such rows with sqlite3: DELETE FROM chain WHERE seq > %[2]d; DELETE FROM operations WHERE seq > %[2]d", last, w.head.Last)}
	}
	return nil
}

// store runs a statement that must write one row. A changed schema can make SQLite skip it with no error.
func (w *writer) store(statement string, args ...any) error {
	s, err := w.prepare(statement)
	if err != nil {
		return err
	}
	result, err := s.Exec(args...)
	if err != nil {
		return err
	}
	n, err := result.RowsAffected()
	if err == nil && n != 1 {
		return Fault{Problem: BadFormat, Detail: "a write to it had no effect, so its tables were changed"}
	}
	return err
}

func (w *writer) sign(statement string) error {
	w.head.Signature = w.key.Sign(w.head.message())
	return w.store(statement, w.head.String())
}

// seal stores r under a new link. A row with no seq is a new operation.
func (w *writer) seal(r row) error {
	if r.link = w.head.Last + 1; r.seq == 0 {
		r.seq = r.link
	}
	l := link{seq: r.link, operation: r.seq, id: r.id, digest: r.digest()}
	l.hash = l.hashAfter(w.head.Hash)
	l.tag = l.tagBy(w.key, w.head.Journal)
	w.head.Last, w.head.Hash = l.seq, l.hash
	if err := w.store("INSERT INTO chain VALUES (?, ?, ?, ?, ?, ?)", l.fields()...); err != nil {
		return err
	}
	if r.seq == r.link {
		return w.store("INSERT INTO operations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", r.fields()...)
	}
	// The id stays, and so its index is not written.
	return w.store(`UPDATE operations SET link = ?2, kind = ?4, outcome = ?5, started_us = ?6, duration_us = ?7, exit_code = ?8, pid = ?9,
		workspace_hash = ?10, args_hash = ?11, policy_digest = ?12, image = ?13, engine = ?14, limits = ?15, facts = ?16, migrated = ?17
		WHERE seq = ?1 AND id = ?3`, r.fields()...)
}

// record is seal for a change that the witness hears of.
func (w *writer) record(r row) error {
	event := Event{Name: EventOutcome, Sealed: r.sealed()}
	if r.outcome == string(Running) {
		event.Name = EventIntent
	}
	w.events = append(w.events, event)
	return w.seal(r)
}

// stored returns an operation's row, whose seq is 0 if there is none.
func (w *writer) stored(id string) (r row, err error) {
	if err = w.one("SELECT "+rowColumns+" FROM operations o WHERE id = ?", []any{id}, r.fields()...); errors.Is(err, sql.ErrNoRows) {
		return row{}, nil
	}
	return r, err
}

// Save commits records durably, all or none: each as a new operation, or as the outcome of a running one.
func (j *Journal) Save(ctx context.Context, records ...Record) error {
	return j.write(ctx, func(w *writer) error {
		for _, record := range records {
			r, err := newRow(record)
			if err != nil {
				return err
			}
			before, err := w.stored(r.id)
			if err == nil && before.id != "" {
				err = w.check(&before, w.head, w.key)
			}
			if err != nil {
				return err
			}
			if r.seq = before.seq; r.seq != 0 && (before.outcome != string(Running) || record.Outcome == Running) {
				return fmt.Errorf("operation %s is %s already", r.id, before.outcome)
			}
			if err := w.record(r); err != nil {
				return err
			}
		}
		return nil
	})
}

// Abandon records that the owner of an operation died, unless it had an outcome by then or its record fails verification.
func (j *Journal) Abandon(ctx context.Context, id string) error {
	return j.write(ctx, func(w *writer) error {
		r, err := w.stored(id)
		if err != nil || r.outcome != string(Running) {
			return err
		}
		if err := w.checkLatest(&r, w.head, w.key); errors.As(err, new(Fault)) {
			return nil
		} else if err != nil {
			return err
		}
		r.outcome = string(Unknown)
		return w.record(r)
	})
}
