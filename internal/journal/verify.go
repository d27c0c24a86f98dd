package journal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"cordon/internal/signkey"
)

// maxFaults is how many an Audited lists.
const maxFaults = 100

// Audit says what to hold a journal against. Each field may be nil.
type Audit struct {
	Key      *signkey.Public // instead of the key beside the journal
	Saved    io.Reader       // text with heads that were kept elsewhere
	Progress func(stage string, done, total int64)

	anyKey bool // the key that the head names will do
}

// Audited is the result of an audit.
type Audited struct {
	Operations int64      `json:"operations"`
	Migrated   int64      `json:"sealed_at_migration"`
	Oldest     *time.Time `json:"oldest"`
	Pruned     int64      `json:"pruned_links"`
	Key        string     `json:"key"`
	Head       string     `json:"head"`
	Restores   []Restore  `json:"restores,omitempty"`

	HeadsMatched int64 `json:"saved_heads_matched"`
	HeadsPruned  int64 `json:"saved_heads_pruned"` // older than the oldest link, so there is nothing to compare

	Faults     []Fault `json:"findings"` // the first ones
	FaultCount int64   `json:"finding_count"`
}

// Add counts a fault, and lists it if there is room and it is no repetition.
func (r *Audited) Add(f Fault) {
	if slices.Contains(r.Faults, f) {
		return
	}
	if r.FaultCount++; len(r.Faults) < maxFaults {
		r.Faults = append(r.Faults, f)
	}
}

// Verify reads the whole journal, as it was at one moment, in constant memory. Steps may run meanwhile.
func (j *Journal) Verify(ctx context.Context, audit Audit) (Audited, error) {
	report := Audited{Faults: []Fault{}}
	if audit.Progress == nil {
		audit.Progress = func(string, int64, int64) {}
	}
	if audit.Saved != nil {
		if err := j.compareSaved(ctx, audit, &report); err != nil {
			return report, err
		}
	}
	err := j.read(ctx, func(t *transaction) error {
		w := walk{transaction: t, found: report.Add}
		if altered, err := w.layout(); altered || err != nil {
			return err
		}
		audit.Progress("checking the file", 0, 0)
		if broken, err := w.structure(); broken || err != nil {
			return err
		}
		var oldest sql.NullInt64
		err := t.one("SELECT count(*), count(*) FILTER (WHERE migrated), min(started_us) FROM operations", nil, &report.Operations, &report.Migrated, &oldest)
		if err != nil {
			return err
		} else if started := time.UnixMicro(oldest.Int64).UTC(); oldest.Valid && started.Year() >= 0 && started.Year() <= 9999 { // as JSON needs
			report.Oldest = &started
		}
		if w.head, err = t.head(); errors.As(err, new(Fault)) {
			w.note(err)
			return nil
		} else if err != nil {
			return err
		}
		report.Key, report.Head, report.Pruned = w.head.Key.Fingerprint(), w.head.String(), w.head.First-1
		if !w.head.signed() {
			w.found(errForgedHead)
		}
		if report.Restores, err = w.lineage(); err != nil {
			return err
		}
		if !audit.anyKey {
			if w.key, err = j.keyOf(w.head); audit.Key == nil {
				w.note(err)
			} else if *audit.Key != w.head.Key {
				w.found(otherKey(report, *audit.Key))
			}
		}
		w.tick = func(seq int64) { audit.Progress("checking links", seq-report.Pruned, w.head.Last-report.Pruned) }
		return w.through(math.MaxInt64)
	})
	return report, err
}

// otherKey is a fault for an earlier key too, since that key did not choose its successor.
func otherKey(report Audited, given signkey.Public) Fault {
	detail := fmt.Sprintf("the journal's head names the key %s, not the given %s", report.Key, given.Fingerprint())
	if r, earlier := restoreOf(report.Restores, given); earlier {
		detail += fmt.Sprintf(", which signed it only up to link %d, where it was restored; get the new key from its owner", r.Link)
	}
	return Fault{Problem: BadKey, Detail: detail}
}
