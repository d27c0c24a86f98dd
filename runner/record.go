package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"cordon/internal/findings"
	"cordon/internal/journal"
)

// statusFailed is what a command other than a step exits with when it does not succeed.
const statusFailed = 1

// HostOperation is work that Cordon does itself, outside any box.
type HostOperation struct {
	Kind    string   // such as "pull", "apply", or the name of a tool
	Args    []string // only their hash is stored
	Refusal error    // why it may not happen, if policy has decided that already
	Facts   journal.Facts
}

// Record journals op around do, which returns the digest of the image that it stored, if any. No intent, no run.
// It returns the error of do or the Refusal, joined with any failure to record the outcome.
func (r *Runner) Record(ctx context.Context, s *Setting, op HostOperation, do func() (image string, err error)) error {
	_, err := r.Perform(ctx, s, op, func(record *journal.Record) (err error) {
		record.Image, err = do()
		return err
	})
	return err
}

// Perform is Record for work that adds to its record, which it returns as it ended.
func (r *Runner) Perform(ctx context.Context, s *Setting, op HostOperation, do func(*journal.Record) error) (journal.Record, error) {
	now := time.Now()
	record := journal.Record{
		ID: journal.NewID(now), Kind: op.Kind, Outcome: journal.Running, Started: now, PID: os.Getpid(),
		ArgsHash: journal.Hash(op.Args...), PolicyDigest: s.Policy.Digest(), Facts: op.Facts,
	}
	if record.Call, record.Confinement = r.call, r.confinementFact(); s.Workspace.Root != "" {
		record.WorkspaceHash = journal.Hash(s.Workspace.Root)
	}
	if op.Refusal != nil {
		record.End(journal.Denied, statusFailed)
		if err := r.save(ctx, record); err != nil {
			return record, errors.Join(op.Refusal, unrecorded{fmt.Errorf("this could not be recorded: %w", err)})
		}
		return record, op.Refusal
	}

	owner, err := newScratch(s.Home, record.ID)
	if err == nil {
		defer owner.remove()
		err = r.save(ctx, record)
	}
	if err != nil {
		return record, unrecorded{fmt.Errorf("nothing was done, because it could not be recorded: %w", err)}
	}
	if err = ctx.Err(); err == nil {
		err = do(&record)
	}
	switch {
	case err == nil:
		record.End(journal.Succeeded, 0)
	case ctx.Err() != nil:
		record.End(journal.Cancelled, statusFailed)
	case IsRefusal(err):
		record.End(journal.Denied, statusFailed)
	default:
		record.End(journal.Failed, statusFailed)
	}
	if saveErr := r.save(ctx, record); saveErr != nil {
		saveErr = fmt.Errorf("the operation ended as %q, but the journal will show it as unknown: %w", record.Outcome, saveErr)
		record.Outcome = journal.Unknown
		return record, errors.Join(err, unrecorded{saveErr})
	}
	return record, err
}

// save commits a record, also of an operation that was cancelled.
func (r *Runner) save(ctx context.Context, record journal.Record) error {
	ctx = context.WithoutCancel(ctx)
	j, err := r.openJournal(ctx)
	if err != nil {
		return err
	}
	if record.Outcome != journal.Running && record.Summary == nil { // it was no step
		findings.Conclude(&record, findings.Text{})
	}
	err = j.Save(ctx, record)
	if errors.As(err, new(journal.Unwitnessed)) { // the intent is on disk, and nothing will run
		status := statusFailed
		if record.Engine != "" {
			status = StatusRefused
		}
		record.End(journal.SandboxError, status)
		err = errors.Join(err, j.Save(ctx, record))
	}
	return err
}
