package memory

import (
	"database/sql"
	"strings"
	"testing"

	"cordon/internal/home"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
)

// populated has the scopes /a, /b and global, numbered from 1. Scope n has a lesson, and the notes 2n-1 and 2n,
// which are linked and of which the first has a vector. Note 2 is linked to 4 and 6 as well.
func populated(t *testing.T) home.Home {
	h, ctx := newHome(t), t.Context()
	var seconds []Note
	for _, scope := range []string{"/a", "/b", Global} {
		s := open(t, h, strings.TrimPrefix(scope, Global), everything)
		first := add(t, s, Draft{Text: "first", Source: ByUser, Global: scope == Global})
		second := add(t, s, Draft{Text: "second", Source: ByUser, Global: scope == Global})
		got(s.Link(ctx, first.ID, second.ID, "", ByUser))
		if seconds = append(seconds, second); len(seconds) > 1 {
			got(s.Link(ctx, seconds[0].ID, second.ID, "", ByUser))
		}
		fixture.Must(t, s.SetVectors(ctx, "m", map[string][]float32{first.ID: {1}}))
		propose(t, s, scope, "lesson")
		fixture.Must(t, s.Close())
	}
	return h
}

// writes are to the scope $s, and its notes $1 and $2.
var writes = []string{
	"UPDATE scopes SET notes = 7 WHERE id = $s",
	"INSERT INTO notes VALUES (NULL, 'x', $s, 'forgotten', 0, 'user', '', NULL, 0, 0, 0, x'00', 'x')",
	"UPDATE notes SET recalls = 9 WHERE seq = $1",
	"INSERT INTO links VALUES (1, $2, 'x')",
	"INSERT INTO links VALUES ($2, 1, 'x')",
	"DELETE FROM links WHERE origin = $1",
	"DELETE FROM links WHERE target = $2 AND origin < 3",
	"INSERT INTO history VALUES (NULL, $1, 1, 0, 'x', 'user')",
	"INSERT INTO history VALUES (NULL, 1, $1, 0, 'x', 'user')",
	"INSERT INTO vectors VALUES ($2, 'm', x'00')",
	"DELETE FROM vectors WHERE note = $1",
	"INSERT INTO lessons VALUES ('Lx', $s, 'k', 'x', 'approved', '[]', '[]', 0, 0)",
	"UPDATE lessons SET review = 'approved' WHERE scope = $s",
	"DELETE FROM lessons WHERE scope = $s",
}

func TestTriggersStopRawSQL(t *testing.T) {
	h := populated(t)
	for _, access := range []policy.MemoryAccess{{}, {ReadGlobal: true, ReadOtherProjects: true}, {WriteGlobal: true, WriteOtherProjects: true}} {
		s := open(t, h, "/a", access)
		before := dump(t, s)
		for _, statement := range writes {
			fixture.Fails(t, errOf(s.idle[0].ExecContext(t.Context(), strings.NewReplacer("$s", "2", "$1", "3", "$2", "4").Replace(statement))), refusedProject)
			fixture.Fails(t, errOf(s.idle[0].ExecContext(t.Context(), strings.NewReplacer("$s", "3", "$1", "5", "$2", "6").Replace(statement))), refusedGlobal)
		}
		for _, statement := range []string{
			"INSERT INTO scopes (name) VALUES ('/c')",
			"INSERT OR REPLACE INTO scopes (id, name) VALUES (2, '/a')",
			"UPDATE scopes SET name = '/c' WHERE id = 1",
			"UPDATE scopes SET rowid = 9 WHERE id = 1",
			"DELETE FROM scopes",
			"UPDATE notes SET scope = 3 WHERE seq = 1",
			"UPDATE notes SET text = 'x' WHERE seq = 1",
			"UPDATE notes SET rowid = 99 WHERE seq = 1",
			"UPDATE notes SET superseded_by = (SELECT id FROM notes WHERE seq = 3) WHERE seq = 1",
			"INSERT OR REPLACE INTO notes VALUES (3, 'x', 1, 'forgotten', 0, 'user', '', NULL, 0, 0, 0, x'00', 'x')",
			"DELETE FROM notes",
			"UPDATE links SET target = 3 WHERE origin = 1",
			"UPDATE history SET note = 3 WHERE note = 1",
			"DELETE FROM history",
			"UPDATE vectors SET note = 4 WHERE note = 1",
			"UPDATE lessons SET scope = 3, key = 'k' WHERE scope = 1",
			"INSERT OR REPLACE INTO lessons SELECT id, 1, 'k', text, review, evidence, regressions, 0, 0 FROM lessons WHERE scope = 2",
		} {
			fixture.Fails(t, errOf(s.idle[0].ExecContext(t.Context(), statement)), "refused: ")
		}
		fixture.Fails(t, errOf(open(t, h, "/b", access).idle[0].ExecContext(t.Context(), "DELETE FROM links WHERE origin = 2 AND target = 4")), refusedProject)
		same(t, dump(t, s), before)
	}
	own := open(t, h, "/a", usual)
	for _, statement := range writes {
		fixture.Must(t, errOf(own.idle[0].ExecContext(t.Context(), strings.NewReplacer("$s", "1", "$1", "1", "$2", "2").Replace(statement))))
	}
}

func TestViewsShowOnlyReadableRows(t *testing.T) {
	h := populated(t)
	for access, want := range map[policy.MemoryAccess][]int{{}: {1, 2, 1, 4, 1, 1, 1}, usual: {2, 4, 3, 10, 2, 2, 2}, everything: {3, 6, 5, 16, 3, 3, 3}} {
		s, counts := open(t, h, "/a", access), make([]int, len(want))
		for i, view := range []string{"scopes", "notes", "links", "history", "vectors", "lessons", "words WHERE words MATCH 'first'"} {
			fixture.Must(t, s.idle[0].QueryRowContext(t.Context(), "SELECT count(*) FROM readable_"+view).Scan(&counts[i]))
		}
		same(t, counts, want)
	}
}

func TestAnUnboundConnectionFailsClosed(t *testing.T) {
	db := got(sql.Open("sqlite", populated(t).Memory()))
	defer db.Close()
	for _, statement := range append([]string{"SELECT * FROM readable_notes", "INSERT INTO scopes (name) VALUES ('/c')"}, writes...) {
		fixture.Fails(t, errOf(db.Exec(strings.NewReplacer("$s", "1", "$1", "1", "$2", "2").Replace(statement))), "no such function")
	}
}

func TestARefusalNamesTheKeysToChange(t *testing.T) {
	h, ctx := populated(t), t.Context()
	for access, keys := range map[policy.MemoryAccess]string{
		usual: "memory_access.write_global", {WriteGlobal: true}: "memory_access.read_global", {}: "memory_access.read_global and memory_access.write_global",
	} {
		s := open(t, h, "/a", access)
		err := errOfAdd(s.Add(ctx, global("first")))
		fails(t, err, ErrDenied, "set "+keys+" to true", h.ConfigFile(), "administrator")
		same(t, []error{s.MayWrite(Global), s.MayWrite("/a")}, []error{err, nil})
	}
	s := open(t, h, "", policy.MemoryAccess{ReadOtherProjects: true})
	theirs := got(s.List(ctx, Filter{AllProjects: true}))[0]
	fails(t, errOf(s.Forget(ctx, theirs.ID, ByUser)), ErrDenied, "set memory_access.write_other_projects to true")
	fails(t, s.MayWrite(theirs.Scope), ErrDenied, "write_other_projects")
	fails(t, errOfAdd(open(t, h, "", everything).Add(ctx, said("whose?"))), ErrDenied, "no workspace")
	fails(t, s.MayWrite(""), ErrDenied, "no workspace")
}
