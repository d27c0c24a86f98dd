package journal

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cordon/internal/signkey"
	"cordon/internal/testenv/fixture"
)

// keyless is j as a backup has it.
func keyless(t testing.TB, j *Journal) string {
	path := filepath.Join(t.TempDir(), "journal.sqlite")
	byHand(t, j.path, "VACUUM INTO ?", path)
	return path
}

func quiet(string, int64, int64) {}

func restored(t testing.TB, j *Journal) *Journal {
	t.Helper()
	intact(t, j) // which also loads its key
	path := keyless(t, j)
	_, err := Adopt(t.Context(), path, quiet)
	fixture.Must(t, err)
	return open(t, path)
}

func TestRestoredJournalGoesOn(t *testing.T) {
	first := busy(t)
	before := intact(t, first)
	j := restored(t, first)
	fixture.Must(t, errors.Join(j.Touch(t.Context()), j.Save(t.Context(), ended(intent("f", 0)))))
	report := audit(t, j, Audit{Saved: strings.NewReader(before.Head)})
	if report.FaultCount > 0 || report.HeadsMatched != 1 || report.Operations != 7 || report.Key == before.Key ||
		len(report.Restores) != 1 || report.Restores[0].Key != before.Key || report.Restores[0].Link != 9 {
		t.Errorf("%+v", report)
	}
	for id, want := range map[string]Outcome{"b": Failed, "e": Unknown} {
		if s, err := j.Find(t.Context(), id); err != nil || s.Integrity != nil || s.Outcome != want {
			t.Errorf("%s is %s, with %v, %v", id, s.Outcome, s.Integrity, err)
		}
	}
	var mode string
	if err := j.conn.QueryRowContext(t.Context(), "PRAGMA journal_mode").Scan(&mode); err != nil || mode != "wal" {
		t.Errorf("its mode is %s, %v", mode, err)
	}
	finds(t, audit(t, j, Audit{Key: new(first.key.Public())}), "key only up to link 9")

	// What the first home did after the backup is lost, and a saved head shows that.
	fixture.Must(t, first.Save(t.Context(), intent("lost", 0)))
	finds(t, audit(t, j, Audit{Saved: strings.NewReader(intact(t, first).Head)}), "rolled_back a backup that ended at 9")
	finds(t, audit(t, j, Audit{Saved: strings.NewReader(intact(t, restored(t, busy(t))).Head)}), "replaced another journal")

	byHand(t, j.path, "UPDATE operations SET outcome = 'succeeded' WHERE id = 'b'")
	finds(t, audit(t, j, Audit{}), "edited operation b")
}

func TestEarlierKeysOutliveRetentionAndLaterRestores(t *testing.T) {
	first := busy(t)
	second := restored(t, first)
	third := restored(t, second)
	fixture.Must(t, third.Save(t.Context(), ended(intent("f", 0))))
	fixture.Must(t, third.write(t.Context(), func(w *writer) error { _, err := w.prune(intent("", -day).Started); return err }))
	if report := intact(t, third); report.Operations != 1 || len(report.Restores) != 2 {
		t.Errorf("%+v", report)
	}
	want := []signkey.Public{first.key.Public(), second.key.Public()}
	if got := EarlierKeys(t.Context(), third.path); !slices.Equal(got, want) || !IsOwn(t.Context(), third.path, want[0]) || IsOwn(t.Context(), first.path, want[1]) {
		t.Errorf("the earlier keys are %x", got)
	}
	// A journal that someone put there vouches for no key.
	fixture.Must(t, os.WriteFile(KeyFile(third.path), signkey.Generate(), 0o600))
	if IsOwn(t.Context(), third.path, want[0]) {
		t.Error("a stranger's journal named an earlier key")
	}
}

func TestRestoreLaundersNothing(t *testing.T) {
	j := busy(t)
	for change, want := range map[string]string{
		"UPDATE operations SET outcome = 'succeeded' WHERE id = 'b'": "operation b was edited",
		undoB:                                  "operation b",
		"DELETE FROM operations WHERE seq = 1": "operation a was removed",
		"CREATE TRIGGER t AFTER UPDATE ON chain BEGIN DELETE FROM operations; END": "trigger t was added",
		"CREATE VIEW v AS SELECT 1": "view v was added",
		"PRAGMA user_version = 1":   "not a signed journal",
		"PRAGMA user_version = 3":   "lineage was dropped",
		"PRAGMA user_version = 4":   "a newer Cordon",
	} {
		path := keyless(t, j)
		byHand(t, path, change)
		_, err := Adopt(t.Context(), path, quiet)
		fixture.Fails(t, err, want)
		if _, err := os.Stat(KeyFile(path)); err == nil {
			t.Errorf("%s: it got a key", change)
		}
	}
	_, err := Adopt(t.Context(), j.path, quiet)
	fixture.Fails(t, err, "exists already")
}

func TestFalseLineageIsFound(t *testing.T) {
	for change, want := range map[string]string{
		"DELETE FROM lineage":                       "head earlier keys",
		"UPDATE lineage SET restores = '[]'":        "head earlier keys",
		"INSERT INTO lineage SELECT * FROM lineage": "head earlier keys",
		"UPDATE lineage SET restores = replace(restores, '\"time\":\"2', '\"time\":\"1')": "head earlier keys",
		"DROP TABLE lineage":                          "format lineage",
		"DROP TABLE lineage; PRAGMA user_version = 2": "removed earlier keys",
	} {
		j := restored(t, busy(t))
		byHand(t, j.path, change)
		finds(t, audit(t, j, Audit{}), want)
		if keys := EarlierKeys(t.Context(), j.path); keys != nil {
			t.Errorf("%s: it still has %x", change, keys)
		}
	}

	// The holder of a new key writes another history, and claims that the honest key signed its start.
	honest, forger := busy(t), restored(t, busy(t))
	var claim string
	fixture.Must(t, restored(t, honest).conn.QueryRowContext(t.Context(), "SELECT restores FROM lineage").Scan(&claim))
	head, _ := ParseHead(intact(t, forger).Head)
	byHand(t, forger.path, "UPDATE lineage SET restores = ?, signature = ?", claim, forger.key.Sign(lineageMessage(head.Journal, claim)))
	finds(t, audit(t, forger, Audit{}), "rewritten the earlier key "+intact(t, honest).Key)
}
