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
	if missing {
		_, err = db.ExecContext(ctx, schema)
	} else {
		_, err = format(ctx, db)
	}
	if err != nil {
		return nil, errors.Join((&Journal{path: path}).failed("open", err), db.Close())
	}
	return db, nil
}
