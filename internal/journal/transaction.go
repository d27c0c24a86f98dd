package journal

import (
	"context"
	"database/sql"
	"errors"
)

// transaction is one view of the journal. It prepares each statement once.
type transaction struct {
	ctx        context.Context
	tx         *sql.Tx
	statements map[string]*sql.Stmt
}

// transact commits unless do fails. A transaction that is not read-only excludes other writers from its start.
func (j *Journal) transact(ctx context.Context, readOnly bool, do func(*transaction) error) error {
	tx, err := j.db.BeginTx(ctx, &sql.TxOptions{ReadOnly: readOnly})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := do(&transaction{ctx, tx, map[string]*sql.Stmt{}}); err != nil {
		return err
	}
	return tx.Commit()
}

func (j *Journal) read(ctx context.Context, do func(*transaction) error) error {
	return j.failed("read", j.transact(ctx, true, do))
}

func (t *transaction) prepare(query string) (s *sql.Stmt, err error) {
	if s = t.statements[query]; s == nil {
		s, err = t.tx.PrepareContext(t.ctx, query)
		t.statements[query] = s
	}
	return s, err
}

func (t *transaction) exec(query string, args ...any) error {
	s, err := t.prepare(query)
	if err == nil {
		_, err = s.Exec(args...)
	}
	return err
}

// one reads the first row, or returns sql.ErrNoRows.
func (t *transaction) one(query string, args []any, into ...any) error {
	s, err := t.prepare(query)
	if err != nil {
		return err
	}
	return s.QueryRow(args...).Scan(into...)
}

// each reads one row after another into the same place, and calls do for each.
func (t *transaction) each(query string, args, into []any, do func() error) error {
	rows, err := t.tx.QueryContext(t.ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for err == nil && rows.Next() {
		if err = rows.Scan(into...); err == nil {
			err = do()
		}
	}
	return errors.Join(err, rows.Err())
}
