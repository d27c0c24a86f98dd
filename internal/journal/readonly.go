package journal

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Frozen reports whether the journal at path is in a directory that cannot be written, and so can only be read.
func Frozen(path string) bool { return unix.Access(filepath.Dir(path), unix.W_OK) != nil }

// Source names the journal, or another database with a log, for SQLite. Its usual way to read needs a -wal and a -shm file, which it cannot make beside
// a frozen one. Where either is absent nobody is writing, so no lock is needed.
func Source(path, options string) string {
	if Frozen(path) {
		options = "mode=ro"
		if _, err := os.Stat(path + "-wal"); errors.Is(err, fs.ErrNotExist) {
			options += "&immutable=1"
		} else if _, err := os.Stat(path + "-shm"); errors.Is(err, fs.ErrNotExist) {
			options += "&vfs=unix-none&_pragma=locking_mode(EXCLUSIVE)" // the log's index is kept in memory
		}
	}
	return (&url.URL{Scheme: "file", Path: path, RawQuery: options + "&_pragma=busy_timeout(60000)"}).String()
}

// OpenReadOnly opens the journal at path on one connection, in whichever format it has.
// If there is none, it returns empty tables in memory.
func OpenReadOnly(ctx context.Context, path string) (*sql.DB, error) {
	_, err := os.Stat(path)
	missing := errors.Is(err, fs.ErrNotExist)
	name := Source(path, "mode=ro")
	if missing {
		name = ":memory:"
	}
	db, err := sql.Open("sqlite", name)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	j := &Journal{db: db, path: path}
	if missing {
		_, err = db.ExecContext(ctx, schema)
	} else if _, err = j.connect(ctx); err == nil {
		err = j.conn.Close()
	}
	if err != nil {
		return nil, errors.Join(j.failed("open", err), j.Close())
	}
	return db, nil
}

// openAsIs opens the journal at path under SQLite's name for it, and neither makes nor migrates it.
func openAsIs(ctx context.Context, path, name string) (*Journal, error) {
	db, err := sql.Open("sqlite", name)
	if err != nil {
		return nil, err
	}
	j := &Journal{db: db, path: path, statements: map[string]*sql.Stmt{}}
	if _, err := j.connect(ctx); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}
