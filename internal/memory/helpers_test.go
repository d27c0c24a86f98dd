package memory

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"testing"

	"cordon/internal/home"
	"cordon/internal/shield"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
)

func TestMain(m *testing.M) {
	if dir := os.Getenv(childHome); dir != "" {
		os.Exit(child(dir, os.Args[1], os.Args[2]))
	}
	os.Exit(testenv.Seeded(m))
}

var (
	usual      = policy.MemoryAccess{ReadGlobal: true}
	everything = policy.MemoryAccess{ReadGlobal: true, WriteGlobal: true, ReadOtherProjects: true, WriteOtherProjects: true}
	unshielded = shield.New(policy.Shield{Mode: "off"})
)

func homeAt(dir string) home.Home { return home.Home{Config: dir, Data: dir, Cache: dir} }

func newHome(t *testing.T) home.Home { return homeAt(t.TempDir()) }

func open(t *testing.T, h home.Home, workspace string, access policy.MemoryAccess) *Store {
	t.Helper()
	return openWith(t, Options{Home: h, Workspace: workspace, Access: access, Screen: unshielded})
}

func openWith(t *testing.T, o Options) *Store {
	t.Helper()
	s, err := Open(t.Context(), o)
	fixture.Must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// got is the result of a call that must not fail.
func got[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func errOf[T any](_ T, err error) error { return err }

func errOfAdd[T any](_ T, _ bool, err error) error { return err }

func said(text string) Draft { return Draft{Text: text, Source: ByUser} }

func global(text string) Draft { return Draft{Text: text, Source: ByUser, Global: true} }

func add(t *testing.T, s *Store, d Draft) Note {
	t.Helper()
	n, _, err := s.Add(t.Context(), d)
	fixture.Must(t, err)
	return n
}

func propose(t *testing.T, s *Store, scope, text string) Lesson {
	t.Helper()
	l, _, err := s.Propose(t.Context(), Lesson{Scope: scope, Text: text, Evidence: []string{"e1"}})
	fixture.Must(t, err)
	return l
}

func fails(t *testing.T, err, kind error, phrases ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
	fixture.Fails(t, err, phrases...)
}

func same(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

func texts(notes []Note) (all []string) {
	for _, n := range notes {
		all = append(all, n.Text)
	}
	return all
}

// dump is all that the tables hold, whatever the scope.
func dump(t *testing.T, s *Store) (all []string) {
	t.Helper()
	for _, table := range []string{"scopes", "notes", "links", "history", "vectors", "lessons", "words_docsize"} {
		rows := got(s.idle[0].QueryContext(t.Context(), "SELECT * FROM "+table))
		for rows.Next() {
			values := make([]any, len(got(rows.Columns())))
			into := make([]any, len(values))
			for i := range values {
				into[i] = &values[i]
			}
			fixture.Must(t, rows.Scan(into...))
			all = append(all, fmt.Sprint(table, values))
		}
		fixture.Must(t, rows.Err())
	}
	return all
}
