package trace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cordon/internal/journal"
	"cordon/internal/testenv/fixture"
)

var refused = []string{
	"DELETE FROM operations", "DELETE FROM operations RETURNING id", "WITH x AS (SELECT 1) UPDATE operations SET pid = 1", "DROP TABLE IF EXISTS absent",
	"CREATE TEMP TABLE t (a)", "VACUUM", "VACUUM INTO 'copy'", "ATTACH 'copy' AS c", "PRAGMA user_version = 1", "PRAGMA query_only = OFF",
	"PRAGMA wal_checkpoint", "SELECT * FROM pragma_optimize", "BEGIN IMMEDIATE", "ANALYZE", "REINDEX", "SELECT load_extension('copy')",
	"SELECT 1; SELECT 2", "SELECT ';'; /* ' */ DELETE FROM head", "SELECT 1\x00; DELETE FROM head", "", "-- ;", "SELEC 1", "SELECT ?",
}

// guarded returns a journal, and a check that it is unchanged and that no file has appeared beside it or here.
func guarded(t testing.TB) (path string, unchanged func(testing.TB)) {
	dir := t.TempDir()
	path = dir + "/journal.sqlite"
	j, err := journal.Open(t.Context(), path, journal.Hooks{})
	fixture.Must(t, err)
	t.Cleanup(func() { _ = j.Close() })
	fixture.Must(t, j.Save(t.Context(), journal.Record{ID: "a", Facts: journal.Facts{Session: "s"}}))
	state := func() (all []byte) {
		names, _ := filepath.Glob(dir + "/*")
		here, _ := filepath.Glob("*")
		for _, name := range []string{path, path + "-wal"} {
			data, _ := os.ReadFile(name)
			all = append(all, data...)
		}
		return fmt.Append(all, names, here)
	}
	before := state()
	return path, func(t testing.TB) {
		if !bytes.Equal(before, state()) {
			t.Fatal("a file has changed")
		}
	}
}

func TestQueries(t *testing.T) {
	path, unchanged := guarded(t)
	for _, query := range refused {
		if _, err := Query(t.Context(), path, query); !errors.As(err, new(Refusal)) {
			t.Errorf("%q: %v", query, err)
		}
	}
	for query, want := range map[string]string{
		"SELECT id, session, exit_code FROM operations; -- delete; all": "{[id session exit_code] [[a s <nil>]]}",
		`SELECT 'it''s;' AS "a;", x'0f' AS [a;], 9e999 AS b;;`:          "{[a; a;:2 b] [[it's; 0f +Inf]]}",
		"SELECT key FROM operations, json_each(facts)":                  "{[key] [[session]]}",
		"SELECT name FROM pragma_table_info('head')":                    "{[name] [[signed]]}",
		"SELECT id FROM operations WHERE 0":                             "{[id] []}",
	} {
		if result, err := Query(t.Context(), path, query); err != nil || fmt.Sprint(result) != want {
			t.Errorf("%s: %v, %v", query, result, err)
		}
	}
	unchanged(t)
}

func TestLimits(t *testing.T) {
	const endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
	path := t.TempDir() + "/absent"
	_, err := Query(t.Context(), path, "SELECT zeroblob(1e9)")
	fixture.Fails(t, err, "more than 1 MiB")
	_, err = Query(t.Context(), path, endless+"SELECT zeroblob(500000) FROM n")
	fixture.Fails(t, err, "larger than 64 MiB")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err = Query(ctx, path, endless+"SELECT count(*) FROM n"); !errors.Is(err, context.DeadlineExceeded) {
		t.Error(err)
	}
}

func FuzzNoQueryWrites(f *testing.F) {
	path, unchanged := guarded(f)
	for _, query := range append(refused, "SELECT * FROM operations") {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, _ = Query(ctx, path, strings.ReplaceAll(query, "/", "")) // so that a failure could write only here
		unchanged(t)
	})
}
