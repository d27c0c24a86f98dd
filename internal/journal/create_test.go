package journal

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"cordon/internal/testenv/fixture"
)

// copied puts a file of testdata at journal.sqlite in dir.
func copied(t testing.TB, name, dir string) string {
	data, err := os.ReadFile("testdata/" + name)
	fixture.Must(t, errors.Join(err, os.WriteFile(dir+"/journal.sqlite", data, 0o600)))
	return dir + "/journal.sqlite"
}

// Cordon 0.1.0 wrote format1.sqlite, pruned its first three rows, and listed the rest as format1.json.
// The owner of the newest was killed, so it is stored as running.
func TestMigration(t *testing.T) {
	j := open(t, copied(t, "format1.sqlite", t.TempDir()))
	var want []Record
	listed, err := os.ReadFile("testdata/format1.json")
	fixture.Must(t, errors.Join(err, json.Unmarshal(listed, &want)))
	for i := range want {
		want[i].Migrated = true
	}
	fixture.Must(t, j.Abandon(t.Context(), want[0].ID))
	if got, err := j.List(t.Context(), 100); err != nil || len(got) != 7 || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v\nwant %+v", got, err, want)
	}
	fixture.Must(t, j.Save(t.Context(), ended(intent("new", 0))))
	if report := intact(t, j); report.Operations != 8 || report.Migrated != 7 {
		t.Errorf("%+v", report)
	}
	byHand(t, j.path, "UPDATE operations SET migrated = 0 WHERE seq = 3")
	finds(t, audit(t, j, Audit{}), "edited was edited")
}

func TestFormatOneGetsNoSecondSeal(t *testing.T) {
	for name, setBack := range map[string]func(path string){
		"the number":   func(path string) { byHand(t, path, "PRAGMA user_version = 1") },
		"no number":    func(path string) { byHand(t, path, "PRAGMA user_version = 0") },
		"the tables":   func(path string) { byHand(t, path, "DROP TABLE chain; DROP TABLE head; PRAGMA user_version = 1") },
		"another file": func(path string) { copied(t, "format1.sqlite", filepath.Dir(path)) },
	} {
		j := busy(t)
		fixture.Must(t, j.Close())
		setBack(j.path)
		var fault Fault
		if _, err := Open(t.Context(), j.path, Hooks{}); !errors.As(err, &fault) || fault.Problem != BadFormat {
			t.Errorf("%s: %v", name, err)
		}
		if name == "another file" { // the remedy for a restored backup
			fixture.Must(t, os.Remove(KeyFile(j.path)))
			if report := intact(t, open(t, j.path)); report.Migrated != 7 || report.Key == j.key.Public().Fingerprint() {
				t.Errorf("%+v", report)
			}
		}
	}
}

func TestKeyOfAMigrationThatEndedAtItsCommit(t *testing.T) {
	j := open(t, copied(t, "format1.sqlite", t.TempDir()))
	fixture.Must(t, os.Rename(KeyFile(j.path), KeyFile(j.path)+pending))
	intact(t, open(t, j.path))
	if _, err := ReadKey(j.path); err != nil {
		t.Error(err)
	}
}

// The file was written when format 2 was new. If this fails, a change has broken every user's seals.
func TestFormatTwoStillVerifies(t *testing.T) {
	j := open(t, copied(t, "format2.sqlite", t.TempDir()))
	var first string
	fixture.Must(t, j.conn.QueryRowContext(t.Context(), "SELECT signed FROM head").Scan(&first))
	head, _ := ParseHead(first)
	if report := audit(t, j, Audit{Key: &head.Key}); report.FaultCount > 0 || report.Operations != 8 || report.Migrated != 7 {
		t.Errorf("%+v", report)
	}
}

func TestWitnessHearsEveryChange(t *testing.T) {
	var heard []string
	var refuse error
	j, err := Open(t.Context(), filepath.Join(t.TempDir(), "journal.sqlite"), Hooks{Witness: func(e Event) error {
		heard = append(heard, e.Name)
		if !e.Head.Key.Verify(e.Head.message(), e.Head.Signature) {
			t.Errorf("the head of the %s is not signed", e.Name)
		}
		return refuse
	}})
	fixture.Must(t, err)
	defer j.Close()
	fixture.Must(t, j.Save(t.Context(), intent("dead", 9*day), ended(intent("young", time.Minute))))
	prune(t, j)
	fixture.Must(t, j.Abandon(t.Context(), "young"))
	if want := []string{EventIntent, EventOutcome, EventOutcome, EventPrune}; !slices.Equal(heard, want) {
		t.Errorf("heard %v, want %v", heard, want)
	}
	refuse = errors.New("deaf")
	if err := j.Save(t.Context(), intent("next", 0)); !errors.As(err, new(Unwitnessed)) || intact(t, j).Operations != 2 {
		t.Errorf("with a deaf witness: %v", err)
	}
}
