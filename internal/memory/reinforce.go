package memory

import (
	"context"
	"database/sql"
	"os"

	sqlitelib "modernc.org/sqlite/lib"
)

// Reinforce counts a recall of each of the notes with these whole ids that is current and writable.
// A count is promised to nobody: it is not synced, and is dropped if another writer is busy or the file is read-only.
func (s *Store) Reinforce(ctx context.Context, ids []string) error {
	if s.unwritable != nil || len(ids) == 0 {
		return nil //nolint:nilerr // a reader counts nothing
	}
	err := s.transact(ctx, counting, func(t transaction) error {
		// SQLite does not wait for the lock once a transaction has read.
		seqs, err := collect(t, func(rows *sql.Rows) (seq int64, err error) {
			err = rows.Scan(&seq)
			return seq, err
		}, "SELECT seq FROM readable_notes WHERE id IN (SELECT value FROM json_each(?)) AND state = 'current' AND may_write(scope_name)", array(ids))
		if err == nil && len(seqs) > 0 {
			_, err = t.exec("UPDATE notes SET recalls = recalls + 1 WHERE seq IN (SELECT value FROM json_each(?))", array(seqs))
		}
		return err
	})
	if c := code(err); c == sqlitelib.SQLITE_BUSY || c == sqlitelib.SQLITE_READONLY {
		return nil
	}
	return err
}

// shortLog is in bytes. Whoever opens the file first reads all of its log.
const shortLog = 1 << 20

// keepLog spares mere counts the syncs with which the last connection folds the log into the file, while the log is short.
// It holds a connection that cannot do so, which release closes after the others.
func (s *Store) keepLog() (release func()) {
	path := s.home.Memory()
	if info, err := os.Stat(path + "-wal"); err == nil && 0 < info.Size() && info.Size() < shortLog {
		if last, err := s.identified(context.Background(), source(path, "mode=ro")); err == nil {
			return func() { _ = last.Close() }
		}
	}
	return func() {}
}
