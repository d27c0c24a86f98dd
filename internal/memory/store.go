// Package memory keeps notes and lessons in SQLite, each in the scope of one workspace or in the global one.
//
// A Store's connections are bound to a workspace and its policy. They read through views and write past triggers,
// which ask that binding. So what a Store returns, its order and errors included, does not depend on what
// unreadable scopes hold. That does not stop a program that opens the file itself, and timing is not hidden.
package memory

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"sync"

	"cordon/internal/home"
	"cordon/internal/shield"
	"cordon/policy"
)

// Options bind a Store.
type Options struct {
	Home      home.Home
	Workspace string // canonical, or "" where there is none
	Access    policy.MemoryAccess
	Screen    *shield.Screen
	ReadOnly  bool // every write fails with ErrReadOnly, but for Reinforce, which does nothing
}

// Store is memory as one workspace may use it. It is safe for concurrent use, by many processes too.
//
// Where a method takes one id, any start of it will do that no other readable id has.
// A write is on disk when its method returns, and one that fails changes nothing.
type Store struct {
	binding
	home     home.Home
	screen   *shield.Screen
	readOnly bool

	mu     sync.Mutex
	db     *sql.DB // nil until there is a file
	empty  *sql.DB // stands in until then
	closed bool
}

// Open opens the home's memory, which is cheap. Only the first note or lesson makes a file.
func Open(ctx context.Context, o Options) (*Store, error) {
	if o.Workspace != "" && (!filepath.IsAbs(o.Workspace) || filepath.Clean(o.Workspace) != o.Workspace) {
		return nil, fmt.Errorf("open memory: %q is not a workspace's canonical path", o.Workspace)
	} else if o.Screen == nil || o.Home.Data == "" {
		return nil, errors.New("open memory: it needs a home and Shield")
	}
	s := &Store{binding: binding{o.Workspace, o.Access}, home: o.Home, screen: o.Screen, readOnly: o.ReadOnly}
	var err error
	if s.db, err = s.connect(ctx); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, s.explain(ctx, err)
	}
	return s, nil
}

// Close closes the store.
func (s *Store) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, db := range []*sql.DB{s.db, s.empty} {
		if db != nil {
			err = errors.Join(err, db.Close())
		}
	}
	return err
}

// intent is what a transaction is for.
type intent int

const (
	reading intent = iota
	changing
	adding // which makes the file if there is none
)

func (s *Store) database(ctx context.Context, to intent) (db *sql.DB, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errors.New("memory is closed")
	} else if s.db != nil {
		return s.db, nil
	}
	if to == adding {
		if err := s.create(ctx); err != nil {
			return nil, err
		}
	}
	if s.db, err = s.connect(ctx); to == adding || !errors.Is(err, fs.ErrNotExist) {
		return s.db, err
	}
	if s.empty != nil {
		return s.empty, nil
	}
	s.empty, err = s.blank(ctx)
	return s.empty, err
}

// transaction is one view of memory.
type transaction struct {
	*Store
	ctx context.Context
	tx  *sql.Tx
}

// transact commits unless do fails.
func (s *Store) transact(ctx context.Context, to intent, do func(transaction) error) error {
	if to != reading && s.readOnly {
		return ErrReadOnly
	}
	db, err := s.database(ctx, to)
	if err != nil {
		return s.explain(ctx, err)
	}
	tx, err := db.BeginTx(ctx, &sql.TxOptions{ReadOnly: to == reading})
	if err != nil {
		return s.explain(ctx, err)
	}
	defer func() { _ = tx.Rollback() }()
	if err = do(transaction{s, ctx, tx}); err == nil {
		err = tx.Commit()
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
	result, err := t.tx.ExecContext(t.ctx, query, args...)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// each calls do for each row.
func (t transaction) each(do func(*sql.Rows) error, query string, args ...any) error {
	rows, err := t.tx.QueryContext(t.ctx, query, args...)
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
