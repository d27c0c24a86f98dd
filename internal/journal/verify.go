package journal

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"time"

	"cordon/internal/signkey"
)

// maxFaults is how many an Audited lists.
const maxFaults = 100

// Audit says what to hold a journal against. Each field may be nil.
type Audit struct {
	Key      *signkey.Public // instead of the key beside the journal
	Saved    iter.Seq[Head]  // heads that were kept elsewhere
	Progress func(stage string, done, total int64)
}

// Audited is the result of an audit.
type Audited struct {
	Operations int64      `json:"operations"`
	Migrated   int64      `json:"sealed_at_migration"`
	Oldest     *time.Time `json:"oldest"`
	Pruned     int64      `json:"pruned_links"`
	Key        string     `json:"key"`
	Head       string     `json:"head"`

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
	err := j.read(ctx, func(t *transaction) error {
		w := walk{transaction: t, found: report.Add}
		if altered, err := w.layout(); altered || err != nil {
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
		if !w.head.Key.Verify(w.head.message(), w.head.Signature) {
			w.found(errForgedHead)
		}
		if w.key, err = j.keyOf(w.head); audit.Key == nil {
			w.note(err)
		} else if *audit.Key != w.head.Key {
			w.found(Fault{Problem: BadKey, Detail: fmt.Sprintf("the journal's head names the key %s, not the given %s", report.Key, audit.Key.Fingerprint())})
		}
		w.tick = func(seq int64) { audit.Progress("checking links", seq-report.Pruned, w.head.Last-report.Pruned) }
		if err := w.through(math.MaxInt64); err != nil || audit.Saved == nil {
			return err
		}
		for saved := range audit.Saved {
			if err := w.against(saved, &report); err != nil {
				return err
			}
			audit.Progress("checking saved heads", report.HeadsMatched+report.HeadsPruned, 0)
		}
		return nil
	})
	return report, err
}

// layout reports whether a table or an index of the schema was dropped or redefined, which could hide rows from queries.
func (w *walk) layout() (altered bool, err error) {
	for statement := range strings.SplitSeq(strings.Trim(schema, "\n;"), ";\n") {
		var present bool
		if err := w.one("SELECT count(*) > 0 FROM sqlite_schema WHERE sql = ?", []any{statement}, &present); err != nil {
			return false, err
		} else if words := strings.Fields(statement); !present {
			w.found(Fault{Problem: BadFormat, Detail: fmt.Sprintf("the %s %s was dropped or redefined", strings.ToLower(words[1]), words[2])})
			altered = true
		}
	}
	return altered, nil
}

// against checks that the chain still passes through a head that it once had.
func (w *walk) against(saved Head, report *Audited) error {
	hash := w.head.Base
	if saved.Last >= w.head.First {
		if err := w.one("SELECT (SELECT hash FROM chain WHERE seq = ?)", []any{saved.Last}, &hash); err != nil {
			return err
		}
	}
	switch {
	case !saved.Key.Verify(saved.message(), saved.Signature):
		w.found(Fault{Problem: BadHead, Seq: saved.Last, Detail: fmt.Sprintf("the saved head for link %d does not match its own signature", saved.Last)})
	case saved.Key != w.head.Key || !bytes.Equal(saved.Journal, w.head.Journal):
		w.found(Fault{Problem: Replaced, Detail: fmt.Sprintf("a saved head is of another journal, %x, with the key %s: "+
			"this one replaced it, unless that head is from another user or home", saved.Journal, saved.Key.Fingerprint())})
	case saved.Last > w.head.Last:
		w.found(Fault{Problem: RolledBack, Seq: saved.Last, Detail: fmt.Sprintf("the chain once reached link %d, and now ends at %d", saved.Last, w.head.Last)})
	case saved.Last < w.head.First-1:
		report.HeadsPruned++
	case !bytes.Equal(hash, saved.Hash):
		w.found(Fault{Problem: Rewritten, Seq: saved.Last, Detail: fmt.Sprintf("the chain up to link %d is not the one that a saved head signed", saved.Last)})
	default:
		report.HeadsMatched++
	}
	return nil
}
