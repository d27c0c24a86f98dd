package runner

import (
	"context"
	"errors"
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

// Session returns the records of a session, oldest first, as Sealed does one.
func (r *Runner) Session(ctx context.Context, session string) ([]journal.Sealed, error) {
	return r.settled(ctx, func(j *journal.Journal) ([]journal.Sealed, error) { return j.Session(ctx, session) })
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

// VerifyJournal audits this home's journal, and makes none. What keeps it from opening may itself be a fault.
func (r *Runner) VerifyJournal(ctx context.Context, audit journal.Audit) (journal.Audited, error) {
	report := journal.Audited{Faults: []journal.Fault{}}
	h, err := r.home()
	if err != nil {
		return report, err
	}
	if _, err := os.Stat(h.Journal()); errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(journal.KeyFile(h.Journal())); err == nil || audit.Key != nil || audit.Saved != nil {
			report.Add(journal.Fault{Problem: journal.Removed, Detail: "there is a key or a saved head, but no journal at " + h.Journal()})
		}
		return report, nil
	}
	j, err := r.openJournal(ctx)
	if fault := (journal.Fault{}); errors.As(err, &fault) {
		report.Add(fault)
		return report, nil
	} else if err != nil {
		return report, err
	}
	return j.Verify(ctx, audit)
}

// SigningKey returns the key of this home's journal, and makes both if they are missing.
func (r *Runner) SigningKey(ctx context.Context) (*signkey.Key, error) {
	j, err := r.openJournal(ctx)
	if err != nil {
		return nil, err
	}
	return j.Key(ctx)
}
