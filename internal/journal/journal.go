// Package journal is the durable record of operations. An intent is on disk before its step starts.
//
// Records hold hashes, never arguments or output. A hash identifies; it does not hide a value that can be guessed.
package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"cordon/internal/durable"
	"cordon/internal/flock"
)

const (
	version    = 1
	setVersion = "PRAGMA user_version = 1;"
)

const schema = `
CREATE TABLE operations (
	seq            INTEGER PRIMARY KEY,
	id             TEXT NOT NULL UNIQUE,
	kind           TEXT NOT NULL,
	outcome        TEXT NOT NULL,
	started_us     INTEGER NOT NULL,
	duration_us    INTEGER,
	exit_code      INTEGER,
	pid            INTEGER NOT NULL,
	workspace_hash TEXT NOT NULL,
	args_hash      TEXT NOT NULL,
	policy_digest  TEXT NOT NULL,
	image          TEXT NOT NULL,
	engine         TEXT NOT NULL,
	limits         TEXT
) STRICT;`

// Journal is an open journal. It is safe for concurrent use, by many processes too.
type Journal struct {
	db   *sql.DB
	path string
}

// Open opens the journal at path, and makes it if it is missing. Its directory must exist.
func Open(ctx context.Context, path string) (*Journal, error) {
	source := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{
		// A short log, because the first process to open the journal reads all of it.
		"_pragma": {"busy_timeout(60000)", "synchronous(FULL)", "wal_autocheckpoint(32)"},
	}.Encode()}
	db, err := sql.Open("sqlite", source.String())
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	j := &Journal{db: db, path: path}
	if err := j.prepare(ctx); err != nil {
		return nil, errors.Join(j.failed("open", err), db.Close())
	}
	return j, nil
}

func (j *Journal) prepare(ctx context.Context) error {
	if _, err := os.Stat(j.path); err == nil {
		if current, err := j.isCurrent(ctx); current || err != nil {
			return err
		}
	}
	// Switching to WAL does not wait for other connections, so first users take turns.
	lock, err := flock.Lock(filepath.Dir(j.path), flock.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	if current, err := j.isCurrent(ctx); current || err != nil {
		return err
	}
	if err := os.Chmod(j.path, 0o600); err != nil {
		return err
	}
	if _, err := j.db.ExecContext(ctx, "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE;"+schema+setVersion+"COMMIT"); err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(j.path))
}

func (j *Journal) isCurrent(ctx context.Context) (bool, error) {
	var found int
	if err := j.db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&found); err != nil {
		return false, err
	}
	if found > version {
		return false, fmt.Errorf("a newer Cordon wrote it (format %d); upgrade Cordon", found)
	}
	return found == version, nil
}

// Touch shows that the journal can be written, by storing its version again.
func (j *Journal) Touch(ctx context.Context) error {
	_, err := j.db.ExecContext(ctx, setVersion)
	return j.failed("write to", err)
}

// Close closes the journal.
func (j *Journal) Close() error { return j.db.Close() }

func (j *Journal) failed(verb string, err error) error {
	if err == nil {
		return nil
	}
	var remedy string
	if cause := new(sqlite.Error); errors.As(err, &cause) {
		switch cause.Code() & 0xff {
		case sqlitelib.SQLITE_FULL, sqlitelib.SQLITE_IOERR, sqlitelib.SQLITE_CANTOPEN:
			remedy = "; the disk is full or cannot be written, so free some space or check it, and try again"
		case sqlitelib.SQLITE_CORRUPT, sqlitelib.SQLITE_NOTADB:
			remedy = "; it is damaged, so move it and its -wal file aside to start a new one"
		case sqlitelib.SQLITE_BUSY:
			remedy = "; another program has held it for a minute, so close that one"
		case sqlitelib.SQLITE_READONLY, sqlitelib.SQLITE_PERM:
			remedy = "; make it writable"
		}
	}
	return fmt.Errorf("%s the journal %s: %w%s", verb, j.path, durable.Explain(err), remedy)
}
