package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"cordon/internal/journal"
	"cordon/internal/signkey"
)

// Sealed returns the record whose id is, or starts with, prefix. Its Integrity says whether to believe it.
func (r *Runner) Sealed(ctx context.Context, prefix string) (journal.Sealed, error) {
	found, err := r.settled(ctx, func(j *journal.Journal) ([]journal.Sealed, error) {
		one, err := j.Find(ctx, prefix)
		return []journal.Sealed{one}, err
	})
	if err != nil {
		return journal.Sealed{}, err
	} else if len(found) == 0 {
		return journal.Sealed{}, journal.NotFound(prefix)
	}
	return found[0], nil
}

// settled seals those that read finds with a dead owner as unknown, so that a running record has a live one.
func (r *Runner) settled(ctx context.Context, read func(*journal.Journal) ([]journal.Sealed, error)) ([]journal.Sealed, error) {
	h, err := r.home()
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(h.Journal()); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	j, err := r.openJournal(ctx)
	if err != nil {
		return nil, err
	}
	found, err := read(j)
	var changed bool
	for _, s := range found {
		if err == nil && s.Outcome == journal.Running && s.Integrity == nil && !alive(filepath.Join(h.Steps(), s.ID)) {
			changed, err = true, j.Abandon(ctx, s.ID)
		}
	}
	if err != nil || !changed {
		return found, err
	}
	return read(j)
}

// VerifyJournal audits this home's journal, and makes none. What keeps it from being read may itself be a fault.
func (r *Runner) VerifyJournal(ctx context.Context, audit journal.Audit) (journal.Audited, error) {
	report := journal.Audited{Faults: []journal.Fault{}}
	h, err := r.home()
	if err != nil {
		return report, err
	}
	if vacant(h.Journal()) {
		if _, err := os.Stat(journal.KeyFile(h.Journal())); err == nil || audit.Key != nil || audit.Saved != nil {
			report.Add(journal.Fault{Problem: journal.Removed, Detail: "there is a key or a saved head, but " + h.Journal() + " is missing or empty"})
		}
		return report, nil
	}
	var j *journal.Journal
	if !journal.Frozen(h.Journal()) {
		j, err = r.openJournal(ctx)
	} else if j, err = journal.Open(ctx, h.Journal(), journal.Hooks{}); err == nil { // a copy, whose home cannot be prepared
		defer j.Close()
	}
	if err == nil {
		report, err = j.Verify(ctx, audit)
	}
	if fault, found := journal.AsFault(err); found {
		report.Add(fault)
		return report, nil
	}
	return report, err
}

// vacant reports whether opening the journal at path would have to make it.
func vacant(path string) bool {
	info, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0
}

// SigningKey returns the key of this home's journal. It makes the two only if both are missing.
func (r *Runner) SigningKey(ctx context.Context) (*signkey.Key, error) {
	h, err := r.home()
	if err != nil {
		return nil, err
	}
	if vacant(h.Journal()) {
		if key, err := journal.ReadKey(h.Journal()); err == nil {
			return key, nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("read %s: %w; restore it, or move it aside to get a new key", journal.KeyFile(h.Journal()), err)
		}
	}
	j, err := r.openJournal(ctx)
	if err != nil {
		return nil, err
	}
	return j.Key(ctx)
}
