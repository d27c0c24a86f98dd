package memory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"

	"golang.org/x/sys/unix"
	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"cordon/internal/durable"
	"cordon/internal/flock"
)

// settings has recursive triggers because the deletion in INSERT OR REPLACE fires none without.
const settings = "_pragma=busy_timeout(60000)&_pragma=foreign_keys(1)&_pragma=recursive_triggers(1)&_pragma=synchronous(FULL)"

func source(path, options string) string {
	return (&url.URL{Scheme: "file", Path: path, RawQuery: options + "&" + settings}).String()
}

func hasLog(path string) bool {
	info, err := os.Stat(path + "-wal")
	return err == nil && info.Size() > 0
}

// connect opens the file, or fails with fs.ErrNotExist.
func (s *Store) connect(ctx context.Context) (*connection, error) {
	db, err := s.connectShared(ctx)
	if cause, ok := errors.AsType[*sqlite.Error](err); ok && cause.Code() == sqlitelib.SQLITE_IOERR_SHMSIZE && s.unwritable != nil {
		// The disk has no room for the log's index, which this keeps in memory.
		return s.identified(ctx, source(s.home.Memory(), "mode=ro&readonly_shm=1"))
	}
	return db, err
}

func (s *Store) connectShared(ctx context.Context) (*connection, error) {
	path, readOnly := s.home.Memory(), s.unwritable != nil
	if err := plausible(path); err != nil {
		return nil, err
	}
	if hasLog(path) { // a connection that can write would fold the log into the file as it closes, whatever the file is
		db, err := s.identified(ctx, source(path, "mode=ro"))
		if err != nil || readOnly {
			return db, err
		}
		_ = db.Close()
	}
	switch {
	case readOnly && unix.Access(s.home.Data, unix.W_OK) != nil: // where SQLite can make no log, nobody writes
		return s.identified(ctx, source(path, "mode=ro&immutable=1"))
	case readOnly: // mode=ro would leave a -wal and a -shm file behind
		return s.identified(ctx, source(path, "mode=rw&_pragma=query_only(1)"))
	}
	if err := s.home.Create(); err != nil { // which keeps a reset from deleting the file under a writer
		return nil, err
	}
	db, err := s.identified(ctx, source(path, "mode=rw"))
	if err != nil {
		return nil, err
	} else if err := s.useLog(ctx, db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// plausible refuses what SQLite would take for a new database, or wait on.
func plausible(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return damage("it is not a file")
	case info.Size() < 512:
		return damage("it is empty or cut short")
	}
	return nil
}

// identified opens a database if it has this format.
func (b binding) identified(ctx context.Context, name string) (*connection, error) {
	db, err := b.open(ctx, name)
	if err != nil {
		return nil, err
	}
	var id, found int
	err = db.QueryRowContext(ctx, "PRAGMA application_id").Scan(&id)
	if err == nil {
		err = db.QueryRowContext(ctx, "PRAGMA user_version").Scan(&found)
	}
	switch {
	case err != nil:
	case found > version:
		err = fmt.Errorf("%w (format %d); upgrade Cordon", ErrNewer, found)
	case id != applicationID || found != version:
		err = damage("it is some other database")
	default:
		return db, nil
	}
	_ = db.Close()
	return nil, err
}

// useLog puts a new or restored file into WAL mode. Two switches at once would not wait for each other.
func (s *Store) useLog(ctx context.Context, db *connection) error {
	var mode string
	if err := db.QueryRowContext(ctx, "PRAGMA journal_mode").Scan(&mode); err != nil || mode == "wal" {
		return err
	}
	var verdict string // the switch writes, and a damaged file is left as it is
	if err := db.QueryRowContext(ctx, "PRAGMA quick_check(1)").Scan(&verdict); err != nil {
		return err
	} else if verdict != "ok" {
		return damage("it fails SQLite's integrity check")
	}
	lock, err := flock.Await(ctx, s.home.Data, flock.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	_, err = db.ExecContext(ctx, "PRAGMA journal_mode = WAL")
	return err
}

// blank is an empty memory without a file.
func (b binding) blank(ctx context.Context) (*connection, error) {
	db, err := b.open(ctx, "file::memory:?"+settings)
	if err != nil {
		return nil, err
	}
	db.blank = true
	if _, err := db.ExecContext(ctx, schema()); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// create makes the file if there is none. It appears whole, so an empty one is always damage.
func (s *Store) create(ctx context.Context) error {
	if err := s.home.Create(); err != nil {
		return err
	}
	lock, err := flock.Await(ctx, s.home.Data, flock.Exclusive)
	if err != nil {
		return err
	}
	defer lock.Close()
	path := s.home.Memory()
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	image, err := s.blankImage(ctx)
	if err != nil {
		return err
	}
	for _, suffix := range []string{"-wal", "-shm", "-journal"} { // those of a file that is gone would be played into this one
		if err := os.Remove(path + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return durable.WriteFile(path, image)
}

func (b binding) blankImage(ctx context.Context) (image []byte, err error) {
	db, err := b.blank(ctx)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	err = db.Raw(func(c any) (err error) {
		image, err = c.(interface{ Serialize() ([]byte, error) }).Serialize()
		return err
	})
	return image, err
}
