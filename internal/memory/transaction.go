package memory

import (
	"context"
	"database/sql"
)

// intent is what a transaction is for.
type intent int

const (
	reading  intent = iota
	counting        // which is not synced
	changing
	adding // which makes the file if there is none
)

// addingTo makes no file for an addition that the triggers will refuse.
func (s *Store) addingTo(scope string) intent {
	if s.Writable(scope) {
		return adding
	}
	return changing
}

// transaction is one view of memory. It is not a sql.Tx, whose prepared statements would end with it.
type transaction struct {
	*Store
	conn *connection
	ctx  context.Context
}

// transact commits unless do fails.
func (s *Store) transact(ctx context.Context, to intent, do func(transaction) error) error {
	begin := "BEGIN IMMEDIATE"
	if to == reading || to == counting {
		begin = "BEGIN"
	} else if s.unwritable != nil {
		return s.unwritable
	}
	c, err := s.take(ctx, to)
	if err != nil {
		return s.explain(ctx, err)
	}
	ended := false // otherwise closing the connection rolls back
	defer func() { s.giveBack(c, ended) }()
	t := transaction{s, c, ctx}
	if to != reading {
		err = c.syncCommits(ctx, to != counting)
	}
	if err == nil {
		_, err = t.exec(begin)
	}
	if err == nil {
		err = do(t)
	}
	t.ctx = context.WithoutCancel(ctx) // so that the answer is true to what happened
	if err == nil {
		_, err = t.exec("COMMIT")
		ended = err == nil
	} else if ctx.Err() == nil {
		_, failed := t.exec("ROLLBACK")
		ended = failed == nil
	}
	return s.explain(ctx, err)
}

// within is transact for work with a result, of which a failure leaves nothing.
func within[T any](ctx context.Context, s *Store, to intent, do func(transaction) (T, error)) (T, error) {
	var result, none T
	err := s.transact(ctx, to, func(t transaction) (err error) {
		result, err = do(t)
		return err
	})
	if err != nil {
		return none, err
	}
	return result, nil
}

// exec reports whether the statement changed a row.
func (t transaction) exec(query string, args ...any) (changed bool, err error) {
	statement, err := t.conn.prepare(t.ctx, query)
	if err != nil {
		return false, err
	}
	result, err := statement.ExecContext(t.ctx, args...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// one reads the first row.
func (t transaction) one(query string, args []any, into ...any) error {
	statement, err := t.conn.prepare(t.ctx, query)
	if err != nil {
		return err
	}
	return statement.QueryRowContext(t.ctx, args...).Scan(into...)
}

// each calls do for each row.
func (t transaction) each(do func(*sql.Rows) error, query string, args ...any) error {
	statement, err := t.conn.prepare(t.ctx, query)
	if err != nil {
		return err
	}
	rows, err := statement.QueryContext(t.ctx, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := do(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// collect returns every row, in a list that is never nil.
func collect[T any](t transaction, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	list := []T{}
	err := t.each(func(rows *sql.Rows) error {
		item, err := scan(rows)
		list = append(list, item)
		return err
	}, query, args...)
	return list, err
}
