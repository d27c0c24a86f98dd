package journal

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
)

// OpenReadOnly opens the journal at path on one connection, in whichever format it has.
// If there is none, it returns empty tables in memory.
func OpenReadOnly(ctx context.Context, path string) (*sql.DB, error) {
	_, err := os.Stat(path)
	missing := errors.Is(err, fs.ErrNotExist)
	source := (&url.URL{Scheme: "file", Path: path, RawQuery: "mode=ro&_pragma=busy_timeout(60000)"}).String()
	if missing {
		source = ":memory:"
	}
	db, err := sql.Open("sqlite", source)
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
