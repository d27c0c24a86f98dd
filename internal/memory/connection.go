package memory

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"modernc.org/sqlite"
)

// connection is one bound connection. It keeps its statements, since compiling views and triggers takes longer than running them.
type connection struct {
	*sql.Conn
	db         *sql.DB
	statements map[string]*sql.Stmt
	blank      bool // it has no file
}

func (b binding) open(ctx context.Context, name string) (*connection, error) {
	db := sql.OpenDB(connector{b.driver(), name})
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return &connection{Conn: conn, db: db, statements: map[string]*sql.Stmt{}}, nil
}

func (c *connection) prepare(ctx context.Context, query string) (s *sql.Stmt, err error) {
	if s = c.statements[query]; s == nil {
		if s, err = c.PrepareContext(ctx, query); err == nil {
			c.statements[query] = s
		}
	}
	return s, err
}

// syncCommits is never OFF, with which a power cut could damage the file.
func (c *connection) syncCommits(ctx context.Context, sync bool) error {
	level := "NORMAL"
	if sync {
		level = "FULL"
	}
	_, err := c.ExecContext(ctx, "PRAGMA synchronous = "+level)
	return err
}

func (c *connection) Close() error {
	for _, s := range c.statements {
		_ = s.Close()
	}
	_ = c.Conn.Close() // this only hands it back
	return c.db.Close()
}

type connector struct {
	driver *sqlite.Driver
	name   string
}

func (c connector) Connect(context.Context) (driver.Conn, error) { return c.driver.Open(c.name) }
func (c connector) Driver() driver.Driver                        { return c.driver }
