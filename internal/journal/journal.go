// Package journal is the durable record of operations. An intent is on disk before its step starts.
//
// Records hold hashes, never arguments or output. A hash identifies; it does not hide a value that can be guessed.
//
// Each intent and outcome adds a link to a hash chain, whose head is signed. That shows a change by anyone
// without the key. Only a head that was kept elsewhere shows one by the key's holder, or a return to an earlier copy.
package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/signkey"
)

const (
	version    = 2
	setVersion = "PRAGMA user_version = 2"
	// restoredVersion is only for a journal that has come out of a backup.
	restoredVersion = 3
)

// schema has an operation's latest state in operations, where seq is its first link and link its last.
const schema = `
CREATE TABLE operations (
	seq            INTEGER PRIMARY KEY,
	link           INTEGER NOT NULL,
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
	limits         TEXT,
	facts          TEXT NOT NULL,
	migrated       INTEGER NOT NULL,
	session        TEXT AS (facts ->> 'session')
) STRICT;
CREATE INDEX sessions ON operations (session) WHERE session IS NOT NULL;
CREATE TABLE chain (
	seq       INTEGER PRIMARY KEY,
	operation INTEGER NOT NULL,
	id        TEXT NOT NULL,
	digest    BLOB NOT NULL,
	hash      BLOB NOT NULL,
	tag       BLOB NOT NULL
) STRICT;
CREATE TABLE head (signed TEXT NOT NULL) STRICT;`

// Hooks tell a journal's user what happens. Each may be nil.
type Hooks struct {
	Notify func(notice string)
	// Witness gets each change once it is on disk. An error of its own is returned as an Unwitnessed.
	Witness func(Event) error
}

// Journal is an open journal. It is safe for concurrent use, by many processes too.
type Journal struct {
	db    *sql.DB
	path  string
	hooks Hooks

	mu         sync.Mutex // held for a transaction
	conn       *sql.Conn
	statements map[string]*sql.Stmt
	key        *signkey.Key
	signed     Head // the last one that this process signed, which needs no second check
}

// Open opens the journal at path, and makes or migrates it if need be. Its directory must exist.
func Open(ctx context.Context, path string, hooks Hooks) (*Journal, error) {
	// A short log, because the first process to open the journal reads all of it.
	db, err := sql.Open("sqlite", Source(path, "_pragma=synchronous(FULL)&_pragma=wal_autocheckpoint(32)"))
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(1)
	j := &Journal{db: db, path: path, hooks: hooks, statements: map[string]*sql.Stmt{}}
	if err := j.prepare(ctx); err != nil {
		return nil, errors.Join(j.failed("open", err), j.Close())
	}
	return j, nil
}

var (
	errEmptied = Fault{Problem: Removed, Detail: "the journal's file is empty, though this home has a key"}
	errSetBack = Fault{Problem: BadFormat, Detail: "the journal's format number was set back, so nothing in it is signed again"}
)

func (j *Journal) prepare(ctx context.Context) error {
	if !empty(j.path) {
		if found, err := j.connect(ctx); found >= version || err != nil {
			return err
		}
	}
	// Switching to WAL does not wait for other connections, so first users take turns.
	lock, err := flock.Lock(filepath.Dir(j.path), flock.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	info, absent := os.Stat(j.path)
	_, keyless := os.Stat(KeyFile(j.path))
	used := absent == nil && keyless == nil
	if used && info.Size() == 0 { // SQLite would delete its log
		return errEmptied
	}
	found, err := j.connect(ctx)
	if found >= version || err != nil {
		return err
	} else if used && found != 1 {
		return errSetBack
	}
	return j.create(ctx, found == 1)
}

// empty reports whether there is no file at path that SQLite could read.
func empty(path string) bool {
	info, err := os.Stat(path)
	return err != nil || info.Size() == 0
}

// connect returns the journal's format.
func (j *Journal) connect(ctx context.Context) (found int, err error) {
	if j.conn == nil {
		if j.conn, err = j.db.Conn(ctx); err != nil {
			return 0, err
		}
	}
	if err = j.conn.QueryRowContext(ctx, "PRAGMA user_version").Scan(&found); found > restoredVersion {
		err = fmt.Errorf("a newer Cordon wrote it (format %d); upgrade Cordon", found)
	}
	return found, err
}

// Touch shows that the journal can be signed, written and witnessed, by storing its version again.
func (j *Journal) Touch(ctx context.Context) error {
	return j.write(ctx, func(w *writer) error {
		w.events = []Event{{Name: EventProbe}}
		format, err := w.format()
		if err != nil {
			return err
		}
		return w.exec(fmt.Sprint("PRAGMA user_version = ", format))
	})
}

// Close closes the journal.
func (j *Journal) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.statements {
		_ = s.Close()
	}
	if j.conn != nil {
		_ = j.conn.Close() // this only hands it back
	}
	return j.db.Close()
}

func (j *Journal) failed(verb string, err error) error {
	if err == nil {
		return nil
	}
	var remedy string
	if errors.As(err, new(Fault)) {
		remedy = "; `cordon journal verify` says more, and moving the journal and its -wal file aside starts a new one"
	} else if cause := new(sqlite.Error); errors.As(err, &cause) {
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
