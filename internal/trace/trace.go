// Package trace answers SQL queries about the journal, and cannot write.
//
// The file is opened read-only, the connection is query-only and can attach nothing, and SQLite asks
// an allowlist about each action while it compiles. Any one of them keeps the journal as it is.
package trace

import (
	"context"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"modernc.org/sqlite"
	sqlitelib "modernc.org/sqlite/lib"

	"cordon/internal/journal"
)

// The limits of a query.
const (
	maxValue   = 1 << 20
	maxColumns = 100
	maxResult  = 64 << 20
	cellCost   = 32 // what a value counts for, beside its text
)

// Refusal is an error in the query itself.
type Refusal struct{ error }

var errWrites = Refusal{errors.New("only a statement that reads is allowed, such as SELECT")}

// Result is a table. Its values are nil, int64, finite float64 or string, with a blob in hexadecimal.
type Result struct {
	Columns []string // no two alike
	Rows    [][]any
}

// Query runs one statement on the journal at path, or on an empty one if there is none.
//
// It returns when ctx ends. The driver cannot interrupt the search for a later row, so that may go on until the process does.
func Query(ctx context.Context, path, query string) (Result, error) {
	if err := single(query); err != nil {
		return Result{}, err
	}
	var result Result
	done := make(chan error, 1)
	go func() { done <- result.fill(ctx, path, query) }()
	select {
	case <-ctx.Done():
	case err := <-done:
		if err == nil {
			return result, nil
		} else if ctx.Err() == nil {
			return Result{}, err
		}
	}
	return Result{}, context.Cause(ctx)
}

// single spares the user the driver's way with several statements, which is to show only the last one's rows.
func single(query string) error {
	inert := regexp.MustCompile("(?s)'[^']*'|\"[^\"]*\"|`[^`]*`|\\[[^\\]]*\\]|--[^\\n]*|/\\*.*?(\\*/|$)")
	switch code := strings.Trim(inert.ReplaceAllString(query, " "), "; \t\r\n\f"); {
	case code == "":
		return Refusal{errors.New("the query is empty")}
	case strings.ContainsAny(code, ";\x00"):
		return Refusal{errors.New("only one statement is allowed")}
	}
	return nil
}

func (r *Result) fill(ctx context.Context, path, query string) error {
	db, err := journal.OpenReadOnly(ctx, path)
	if err != nil {
		return err
	}
	defer db.Close()
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	var denied bool
	if err = confine(ctx, conn, &denied); err == nil {
		err = r.read(ctx, conn, query)
	}
	cause := new(sqlite.Error)
	switch {
	case denied:
		return errWrites
	case !errors.As(err, &cause):
		return err
	case cause.Code()&0xff == sqlitelib.SQLITE_READONLY:
		return errWrites
	case cause.Code() == sqlitelib.SQLITE_ERROR:
		return Refusal{err}
	case cause.Code()&0xff == sqlitelib.SQLITE_NOMEM || cause.Code() == sqlitelib.SQLITE_IOERR_NOMEM:
		return fmt.Errorf("the query needs more than %d MiB of memory; narrow it, or add a LIMIT", maxHeap>>20)
	case cause.Code() == sqlitelib.SQLITE_TOOBIG:
		return fmt.Errorf("the query makes a value or a row of more than %d MiB; ask for less", maxValue>>20)
	}
	return fmt.Errorf("query the journal %s: %w", path, err)
}

// confine sets *denied when it refuses an action.
func confine(ctx context.Context, conn *sql.Conn, denied *bool) error {
	if _, err := conn.ExecContext(ctx, "PRAGMA query_only = ON; PRAGMA temp_store = MEMORY"); err != nil {
		return err
	}
	for limit, most := range map[int]int{sqlitelib.SQLITE_LIMIT_ATTACHED: 0, sqlitelib.SQLITE_LIMIT_LENGTH: maxValue, sqlitelib.SQLITE_LIMIT_COLUMN: maxColumns} {
		if _, err := sqlite.Limit(conn, limit, most); err != nil {
			return err
		}
	}
	return conn.Raw(func(driver any) error {
		return driver.(sqlite.AuthorizerRegisterer).RegisterAuthorizer(func(action sqlite.AuthorizerActionCode, name, _, _, _ string) sqlite.AuthorizerReturnCode {
			switch action {
			case sqlite.AuthSelect, sqlite.AuthRead, sqlite.AuthFunction, sqlite.AuthRecursive:
				return sqlite.AuthorizerOK
			case sqlite.AuthPragma:
				if slices.Contains([]string{"table_list", "table_info", "table_xinfo", "index_list", "index_info"}, strings.ToLower(name)) {
					return sqlite.AuthorizerOK
				}
			}
			*denied = true
			return sqlite.AuthorizerDeny
		})
	})
}

func (r *Result) read(ctx context.Context, conn *sql.Conn, query string) error {
	rows, err := conn.QueryContext(ctx, query)
	if err != nil && !errors.As(err, new(*sqlite.Error)) { // a parameter such as ?
		return Refusal{err}
	} else if err != nil {
		return err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return err
	} else if len(names) == 0 { // a change that had nothing to do, such as DROP TABLE IF EXISTS
		return errWrites
	}
	for _, name := range names {
		unique := name
		for n := 2; slices.Contains(r.Columns, unique); n++ {
			unique = fmt.Sprintf("%s:%d", name, n)
		}
		r.Columns = append(r.Columns, unique)
	}
	size, into := 0, make([]any, len(names))
	for rows.Next() {
		row := make([]any, len(names))
		for i := range row {
			into[i] = &row[i]
		}
		if err := rows.Scan(into...); err != nil {
			return err
		}
		for i := range row {
			row[i] = plain(row[i])
			text, _ := row[i].(string)
			size += cellCost + len(text)
		}
		if r.Rows = append(r.Rows, row); size > maxResult {
			return fmt.Errorf("the result is larger than %d MiB; ask for fewer columns, or add a LIMIT", maxResult>>20)
		}
	}
	return rows.Err()
}

func plain(value any) any {
	switch v := value.(type) {
	case []byte:
		return hex.EncodeToString(v)
	case float64:
		if math.IsInf(v, 0) {
			return fmt.Sprint(v)
		}
	}
	return value
}
