package backup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"cordon/internal/durable"
	"cordon/internal/journal"
)

const logSuffix = "-wal"

func sqliteCode(err error) int {
	if cause := new(sqlite.Error); errors.As(err, &cause) {
		return cause.Code()
	}
	return sqlitelib.SQLITE_OK
}

// noRoom includes a quota and a limit on a file's size, which SQLite reports as a failed write.
func noRoom(err error) bool {
	code := sqliteCode(err)
	return durable.IsFull(err) || errors.Is(err, syscall.EFBIG) || code == sqlitelib.SQLITE_FULL || code == sqlitelib.SQLITE_IOERR_WRITE
}

// withDatabase lets use have the database at path, which must exist.
func withDatabase(path, options string, use func(*sql.DB) error) error {
	db, err := sql.Open("sqlite", journal.Source(path, options))
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}

// copyDatabase copies what was committed at one moment, also to the log, while writers go on.
func (c *creation) copyDatabase(from, to string) error {
	blank := errors.New("it is empty")
	if c.kind.isJournal() { // its first user may be making it, whereas memory appears whole
		blank = errNothing
	}
	info, err := os.Stat(from)
	if err != nil {
		return err
	} else if info.Size() == 0 { // SQLite would delete its log
		if log, err := os.Stat(from + logSuffix); err == nil && log.Size() > 0 {
			return errors.New("its file is empty, though its log is not")
		}
		return blank
	}
	// SQLite would not say which file it cannot open, nor whether that is the copy.
	for _, name := range []string{from, from + logSuffix, from + "-shm"} {
		if err := unix.Access(name, unix.R_OK); errors.Is(err, fs.ErrPermission) {
			return &fs.PathError{Op: "read", Path: name, Err: err}
		}
	}
	vacuum := func(db *sql.DB) error {
		var objects int
		if err := db.QueryRowContext(c.ctx, "SELECT count(*) FROM sqlite_schema").Scan(&objects); err != nil {
			return err
		} else if objects == 0 {
			return blank
		}
		if err := newFile(to, func(io.Writer) error { return nil }); err != nil { // for the mode
			return err
		}
		defer c.watch(to, info.Size())()
		_, err := db.ExecContext(c.ctx, "VACUUM INTO ?", to)
		return err
	}
	if err = withDatabase(from, "mode=ro", vacuum); sqliteCode(err) == sqlitelib.SQLITE_IOERR_SHMSIZE {
		// The home's disk has no room for the log's index, which this keeps in memory.
		err = withDatabase(from, "mode=ro&readonly_shm=1", vacuum)
	}
	switch code := sqliteCode(err); {
	case code == sqlitelib.SQLITE_OK, code == sqlitelib.SQLITE_IOERR_READ, code == sqlitelib.SQLITE_ERROR,
		code&0xff == sqlitelib.SQLITE_CORRUPT, code&0xff == sqlitelib.SQLITE_NOTADB, code&0xff == sqlitelib.SQLITE_CONSTRAINT:
		return err
	}
	return unwritten{fmt.Errorf("copy %s: %w", from, err)}
}

// watch reports the growth of a file, until the result is called.
func (c *creation) watch(path string, total int64) (stop func()) {
	ctx, cancel := context.WithCancel(c.ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				if info, err := os.Stat(path); err == nil {
					c.progress("copying "+c.kind.name, info.Size(), total)
				}
			}
		}
	})
	return func() { cancel(); watcher.Wait() }
}

// copyJournal first has one of format 1 sealed, as any use would. No backup holds an unsigned one.
func (c *creation) copyJournal(from, to string) error {
	var format int
	if info, err := os.Stat(from); err == nil && info.Size() > 0 { // the copy reports what is wrong with it
		_ = withDatabase(from, "mode=ro", func(db *sql.DB) error { return db.QueryRowContext(c.ctx, "PRAGMA user_version").Scan(&format) })
	}
	if format == 1 {
		j, err := journal.Open(c.ctx, from, journal.Hooks{})
		if err != nil {
			return err
		} else if err := j.Close(); err != nil {
			return err
		}
	}
	return c.copyDatabase(from, to)
}

// useLog lets a restored database be read while it is written, which a copy forgets.
func useLog(ctx context.Context, path string) error {
	return withDatabase(path, "mode=rw", func(db *sql.DB) error {
		_, err := db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		return err
	})
}
