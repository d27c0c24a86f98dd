package journal

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"cordon/internal/testenv/fixture"
)

func TestForgedIndexHidesNothing(t *testing.T) {
	path := busy(t).path
	const index = "CREATE INDEX sessions ON operations (session) WHERE session IS NOT NULL"
	byHand(t, path, "DROP INDEX sessions;"+index+" AND outcome != 'failed'; PRAGMA writable_schema = ON;"+
		"UPDATE sqlite_schema SET sql = '"+index+"' WHERE name = 'sessions'")
	j := open(t, path)
	if all, err := j.Members(t.Context(), SessionGroup, "s"); len(all) != 5 {
		t.Errorf("the session has %d records, %v", len(all), err)
	}
	finds(t, audit(t, j, Audit{}), "format index sessions")
}

func TestAdditionsAreFoundAndStopTheWriter(t *testing.T) {
	for change, want := range map[string][2]string{
		"CREATE TRIGGER head BEFORE INSERT ON chain BEGIN SELECT RAISE(IGNORE); END":    {"format trigger head was added", "DROP TRIGGER"},
		"CREATE TRIGGER x AFTER INSERT ON operations BEGIN DELETE FROM operations; END": {"format trigger x was added", "DROP TRIGGER"},
		"CREATE VIEW x AS SELECT 1": {"format view x was added", "<nil>"},
		"PRAGMA writable_schema = ON; UPDATE sqlite_schema SET sql = replace(sql, 'duration_us    INTEGER', 'duration_us INTEGER NOT NULL ON CONFLICT IGNORE')": {
			"format table operations", "had no effect",
		},
	} {
		path := busy(t).path
		byHand(t, path, change)
		j := open(t, path)
		finds(t, audit(t, j, Audit{}), want[0])
		if err := j.Save(t.Context(), intent("f", 0)); !strings.Contains(fmt.Sprint(err), want[1]) {
			t.Errorf("after %s: %v", change, err)
		}
	}
}

func TestStrayLinkHasARemedy(t *testing.T) {
	for _, seq := range []int64{10, 1000, math.MaxInt64} {
		j := busy(t)
		byHand(t, j.path, "INSERT INTO chain SELECT ?, operation, id, digest, hash, tag FROM chain WHERE seq = 1", seq)
		finds(t, audit(t, j, Audit{}), fmt.Sprint("inserted link ", seq))
		const remedy = "DELETE FROM chain WHERE seq > 9; DELETE FROM operations WHERE seq > 9"
		if err := j.Save(t.Context(), intent("f", 0)); !strings.Contains(fmt.Sprint(err), remedy) {
			t.Errorf("with link %d: %v", seq, err)
		}
		byHand(t, j.path, remedy)
		fixture.Must(t, j.Save(t.Context(), intent("f", 0)))
		intact(t, j)
	}
}

func TestNoTwoRowsShareSealedBytes(t *testing.T) {
	long := row{facts: "{}"}
	long.duration.Int64, long.duration.Valid = 1<<60, true
	longer := long
	longer.duration.Int64++
	for _, pair := range [][2]row{
		{{facts: "{}", migrated: 1}, {facts: `{"sealed_at_migration":true}`}},
		{{facts: "{}", migrated: 2}, {facts: `{"malformed":[2,{}]}`}},
		{long, longer},
	} {
		if bytes.Equal(pair[0].sealed(), pair[1].sealed()) {
			t.Errorf("two rows are %s", pair[0].sealed())
		}
	}
}

func TestEmptiedJournalIsNotMadeAgain(t *testing.T) {
	j := busy(t)
	fixture.Must(t, j.Close())
	fixture.Must(t, os.Truncate(j.path, 0))
	_, err := Open(t.Context(), j.path, Hooks{})
	if fault, _ := AsFault(err); fault.Problem != Removed {
		t.Errorf("got %v", err)
	}
}
