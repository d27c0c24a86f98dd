package memory

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"cordon/internal/home"
	"cordon/internal/testenv/fixture"
)

// files gives the hash of each of memory's files but -shm, which only holds locks and an index of the log.
func files(h home.Home) map[string][32]byte {
	all := map[string][32]byte{}
	for _, path := range got(filepath.Glob(h.Memory() + "*")) {
		if !strings.HasSuffix(path, "-shm") {
			all[filepath.Base(path)] = sha256.Sum256(got(os.ReadFile(path)))
		}
	}
	return all
}

func alter(t *testing.T, path, statement string) {
	t.Helper()
	db := got(sql.Open("sqlite", path))
	fixture.Must(t, errOf(db.Exec(statement)))
	fixture.Must(t, db.Close())
}

func TestOnlyAnAdditionMakesTheFile(t *testing.T) {
	h, ctx := homeAt(filepath.Join(t.TempDir(), "a home?#%41")), t.Context()
	reader, s := openWith(t, Options{Home: h, Workspace: "/a", Screen: unshielded, ReadOnly: true}), open(t, h, "/a", usual)
	same(t, got(reader.Search(ctx, "x", Reach{}, 0)), []Note{})
	fails(t, errOfAdd(reader.Add(ctx, said("x"))), ErrReadOnly)
	fails(t, errOf(s.Forget(ctx, "1", ByUser)), ErrNotFound)
	fails(t, errOfAdd(s.Add(ctx, global("x"))), ErrDenied)
	fails(t, errOf(os.Stat(h.Data)), os.ErrNotExist)

	n := add(t, s, said("x"))
	same(t, got(reader.List(ctx, Filter{})), []Note{n})
	for _, suffix := range []string{"", "-wal", "-shm"} {
		same(t, got(os.Stat(h.Memory()+suffix)).Mode(), os.FileMode(0o600))
	}
	var mode, synchronous string
	fixture.Must(t, s.idle[0].QueryRowContext(t.Context(), "SELECT * FROM pragma_journal_mode, pragma_synchronous").Scan(&mode, &synchronous))
	same(t, mode+synchronous, "wal2")
}

func TestReadingAndCheckingChangeNothing(t *testing.T) {
	h, ctx := populated(t), t.Context()
	before := files(h)
	s := openWith(t, Options{Home: h, Workspace: "/a", Access: everything, Screen: unshielded, ReadOnly: true})
	n := got(s.Search(ctx, "first", Reach{}, 1))[0]
	fixture.Must(t, s.Reinforce(ctx, []string{n.ID}))
	fails(t, errOf(s.Forget(ctx, n.ID, ByUser)), ErrReadOnly)
	same(t, len(got(s.Unembedded(ctx, "m", 0))), 3)
	fixture.Must(t, s.Close())
	fixture.Must(t, Check(ctx, h.Memory()))
	same(t, files(h), before)
	same(t, got(filepath.Glob(h.Memory()+"*")), []string{h.Memory()})
	fixture.Fails(t, errOf(s.Counts(ctx)), "closed")
}

func TestABadFileIsRefusedAndLeftAlone(t *testing.T) {
	good := got(os.ReadFile(populated(t).Memory()))
	holed := bytes.Clone(good)
	copy(holed[2*8192:], bytes.Repeat([]byte{0xa5}, 6*8192))
	for name, c := range map[string]struct {
		content   []byte
		statement string
		kind      error
	}{
		"empty":     {nil, "", ErrDamaged},
		"text":      {bytes.Repeat([]byte("text\n"), 999), "", ErrDamaged},
		"truncated": {good[:len(good)/2], "", ErrDamaged},
		"holed":     {holed, "", ErrDamaged},
		"foreign":   {nil, "CREATE TABLE notes (a); PRAGMA user_version = 1", ErrDamaged},
		"newer":     {good, "PRAGMA user_version = 2", ErrNewer},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHome(t)
			fixture.Must(t, os.WriteFile(h.Memory(), c.content, 0o600))
			if c.statement != "" {
				alter(t, h.Memory(), c.statement)
			}
			refusedUntouched(t, h, c.kind)
		})
	}
	t.Run("a holed snapshot", func(t *testing.T) {
		h := newHome(t)
		alter(t, populated(t).Memory(), "VACUUM INTO '"+h.Memory()+"'")
		snapshot := got(os.ReadFile(h.Memory()))
		copy(snapshot[2*8192:], holed[2*8192:8*8192])
		fixture.Must(t, os.WriteFile(h.Memory(), snapshot, 0o600))
		refusedUntouched(t, h, ErrDamaged)
	})
	t.Run("emptied beside its log", func(t *testing.T) {
		live, h := open(t, populated(t), "/a", usual), newHome(t)
		add(t, live, said("only in the log"))
		fixture.Must(t, os.CopyFS(h.Data, os.DirFS(live.home.Data)))
		fixture.Must(t, os.Truncate(h.Memory(), 0))
		refusedUntouched(t, h, ErrDamaged)
	})
	t.Run("newer in its log", func(t *testing.T) {
		live, h := open(t, populated(t), "/a", usual), newHome(t)
		got(live.idle[0].ExecContext(t.Context(), "PRAGMA user_version = 2"))
		fixture.Must(t, os.CopyFS(h.Data, os.DirFS(live.home.Data)))
		refusedUntouched(t, h, ErrNewer)
	})
}

func refusedUntouched(t *testing.T, h home.Home, kind error) {
	t.Helper()
	before := files(h)
	s, err := Open(t.Context(), Options{Home: h, Workspace: "/a", Screen: unshielded})
	if err == nil {
		err = errOfAdd(s.Add(t.Context(), said("x")))
		fixture.Must(t, s.Close())
	}
	fails(t, err, kind, h.Memory(), map[error]string{ErrDamaged: "cordon backup restore", ErrNewer: "upgrade Cordon"}[kind])
	fails(t, Check(t.Context(), h.Memory()), kind, h.Memory())
	same(t, files(h), before)
}

func TestCheckFindsWhatWasPlantedOrLost(t *testing.T) {
	good := got(os.ReadFile(populated(t).Memory()))
	path := newHome(t).Memory()
	for statement, phrase := range map[string]string{
		"CREATE TRIGGER planted AFTER INSERT ON notes BEGIN SELECT 1; END":                          "not Cordon's",
		"DROP VIEW readable_scopes; CREATE VIEW readable_scopes AS SELECT *, 1 AS near FROM scopes": "not Cordon's",
		"DROP TRIGGER links_insert":            "not Cordon's",
		"DELETE FROM words_data WHERE id > 10": "damaged",
	} {
		fixture.Must(t, os.WriteFile(path, good, 0o600))
		alter(t, path, statement)
		fails(t, Check(t.Context(), path), ErrDamaged, phrase)
	}
	s := open(t, populated(t), "/a", usual)
	got(s.idle[0].ExecContext(t.Context(), "PRAGMA foreign_keys = 0; DROP TRIGGER notes_delete; DELETE FROM notes WHERE seq = 1;"+
		regexp.MustCompile(`CREATE TRIGGER notes_delete[^;]*;\nEND`).FindString(schema())))
	fails(t, Check(t.Context(), s.home.Memory()), ErrDamaged, "notes or scopes that are gone")
	lost := open(t, s.home, "/a", everything)
	fails(t, lost.explain(t.Context(), errOf(lost.idle[0].ExecContext(t.Context(), "DELETE FROM vectors"))), ErrDamaged, "no scope")
	fixture.Must(t, os.WriteFile(path, bytes.Replace(good, []byte("/b"), []byte("/c"), 1), 0o600))
	fails(t, Check(t.Context(), path), ErrDamaged, "integrity")
}

func TestASnapshotIsAMemoryToo(t *testing.T) {
	live, restored := open(t, populated(t), "/a", usual), newHome(t)
	n := add(t, live, said("only in the log"))
	alter(t, live.home.Memory(), "VACUUM INTO '"+restored.Memory()+"'")
	fixture.Must(t, Check(t.Context(), restored.Memory()))
	s := open(t, restored, "/a", usual)
	same(t, got(s.Search(t.Context(), "log", Reach{}, 0)), []Note{n})
	add(t, s, said("more"))
	same(t, hasLog(restored.Memory()), true)
}

func TestTheLogOfAFileThatIsGoneIsNotPlayedIntoANewOne(t *testing.T) {
	live, h := open(t, populated(t), "/a", usual), newHome(t)
	add(t, live, said("old"))
	fixture.Must(t, os.WriteFile(h.Memory()+"-wal", got(os.ReadFile(live.home.Memory()+"-wal")), 0o600))
	s := open(t, h, "/a", usual)
	add(t, s, said("new"))
	same(t, texts(got(s.List(t.Context(), Filter{}))), []string{"new"})
}

func TestWaitingForAnotherWriterCanBeCancelled(t *testing.T) {
	h := populated(t)
	s, other := open(t, h, "/a", usual), open(t, h, "/b", usual)
	got(other.idle[0].ExecContext(t.Context(), "BEGIN IMMEDIATE"))
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	fails(t, errOfAdd(s.Add(ctx, said("x"))), context.DeadlineExceeded)
	same(t, got(s.Counts(t.Context())).Current, 4)
	fixture.Must(t, other.Close())
	add(t, s, said("x"))
}

// Check refuses every stored file once the schema's text differs, and Search misses old notes once their terms do.
func TestTheFormatIsFixed(t *testing.T) {
	const format1 = "9def4b9411db4036"
	if sum := fmt.Sprintf("%.8x", sha256.Sum256([]byte(schema()+indexed("parseHTTPUrls go.mod Ærø 日本語 ✅")))); sum != format1 {
		t.Errorf("the format's hash is %s; a change needs a new version and a migration", sum)
	}
}
