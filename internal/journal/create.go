package journal

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"cordon/internal/durable"
	"cordon/internal/signkey"
)

// create makes the tables, and seals the records of format 1 if there are any, in one transaction.
//
// Anyone can write a journal of format 1, so only a key that has signed nothing yet may seal one.
// A new key gets its name after the commit, which tells a migration that was cut off from a second one.
func (j *Journal) create(ctx context.Context, migrate bool) error {
	var tables, chained int
	err := j.conn.QueryRowContext(ctx, "SELECT count(*), count(*) FILTER (WHERE name IN ('chain', 'head')) FROM sqlite_schema").Scan(&tables, &chained)
	if err != nil {
		return err
	} else if chained > 0 || tables > 0 && !migrate {
		return errSetBack
	}
	key, err := ReadKey(j.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		text := signkey.Generate()
		if key, err = signkey.Parse(text); err == nil {
			err = durable.WriteFile(KeyFile(j.path)+pending, text)
		}
	case err != nil:
		err = fmt.Errorf("read %s: %w; restore it, or move it aside to get a new key", KeyFile(j.path), err)
	case migrate:
		err = Fault{Problem: BadFormat, Detail: fmt.Sprintf("the journal has the unsigned format 1, though this home has had a signed one; "+
			"if you restored it yourself, move %s aside, and a new key seals it", KeyFile(j.path))}
	}
	if err != nil {
		return err
	}
	if err := os.Chmod(j.path, 0o600); err != nil {
		return err
	}
	if _, err := j.conn.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	err = j.transact(ctx, writing, func(t *transaction) (err error) {
		none := make([]byte, sha256.Size)
		w := writer{transaction: t, key: key, head: Head{Journal: make([]byte, journalIDSize), Hash: none, First: 1, Base: none, Key: key.Public()}}
		_, _ = rand.Read(w.head.Journal)
		if migrate {
			err = w.migrate(j.hooks.Notify)
		} else {
			err = w.exec(schema)
		}
		if err != nil {
			return err
		}
		return errors.Join(w.sign("INSERT INTO head VALUES (?)"), w.exec(setVersion))
	})
	if err != nil {
		return err
	}
	if migrate { // the log is as large as the journal now
		_, _ = j.conn.ExecContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)")
	}
	if _, err := j.loadKey(); err != nil {
		return err
	}
	return durable.Sync(filepath.Dir(j.path))
}

func (w *writer) migrate(notify func(string)) error {
	if err := w.exec("ALTER TABLE operations RENAME TO unsealed;" + schema); err != nil {
		return err
	}
	var total int64
	if err := w.one("SELECT count(*) FROM unsealed", nil, &total); err != nil {
		return err
	}
	var r row
	due := time.Now().Add(time.Second / 2)
	err := w.each("SELECT "+rowColumns+" FROM (SELECT *, 0 AS link, '{}' AS facts, 1 AS migrated FROM unsealed) o ORDER BY seq", nil, r.fields(), func() error {
		if notify != nil && time.Now().After(due) {
			notify(fmt.Sprintf("sealing the journal's earlier records, which happens once: %d of %d", w.head.Last, total))
			due = time.Now().Add(2 * time.Second)
		}
		r.seq = 0
		return w.seal(r)
	})
	if err != nil {
		return err
	}
	return w.exec("DROP TABLE unsealed")
}
