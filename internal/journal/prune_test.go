package journal

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

const day = 24 * time.Hour

// filled returns a journal with a record for each letter: old, young, started long ago but ended just now,
// within the slack, running, or running with a dead owner.
func filled(t testing.TB, letters string) *Journal {
	t.Helper()
	j, err := Open(t.Context(), filepath.Join(t.TempDir(), "journal.sqlite"), Hooks{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = j.Close() })
	for i, letter := range letters {
		r := Record{ID: string(letter) + strconv.Itoa(i), Outcome: Succeeded, Started: time.Now().Add(-9 * day)}
		switch letter {
		case 'y':
			r.Started = time.Now()
		case 's':
			r.Started = time.Now().Add(-day - time.Minute)
		case 'e':
			r.End(Succeeded, 0)
		case 'r', 'd':
			r.Outcome = Running
		}
		if err := j.Save(t.Context(), r); err != nil {
			t.Fatal(err)
		}
	}
	return j
}

func prune(t testing.TB, j *Journal) int64 {
	n, err := j.Prune(t.Context(), time.Now().Add(-day), func(id string) bool { return id[0] == 'r' })
	if err != nil {
		t.Fatal(err)
	}
	return n
}

func TestPruneTakesOnlyAnExpiredPrefix(t *testing.T) {
	for before, want := range map[string]string{
		"": "", "ooyy": "yy", "oyoy": "yoy", "ooroy": "roy", "rooy": "rooy", "doy": "y", "odoy": "doy", "oeoy": "eoy",
		"ooo": "o", "ssy": "ssy", "ossy": "y", strings.Repeat("o", PruneBatch+2) + "y": "ooy",
	} {
		j := filled(t, before)
		deleted := prune(t, j)
		intact(t, j)
		records, err := j.List(t.Context(), 1000)
		var left string
		for _, r := range records {
			left = r.ID[:1] + left
		}
		if err != nil || left != want || int(deleted) != len(before)-len(want) {
			t.Errorf("%s: %d deleted and %s left, want %s; %v", before, deleted, left, want, err)
		}
	}
}

// BenchmarkPruneWithNothingDue is what nearly every step under a retention pays.
func BenchmarkPruneWithNothingDue(b *testing.B) {
	j := filled(b, "yyyy")
	for b.Loop() {
		prune(b, j)
	}
}
