// Package evidence gathers the records of a run, a session or a stage into a signed directory that can be handed on.
//
// A bundle depends only on those records and on the journal's key, so building it again gives the same bytes.
// It proves no more than a receipt does: the key's holder can sign anything.
package evidence

import (
	"context"
	"fmt"
	"slices"
	"time"

	"cordon/internal/journal"
	"cordon/runner"
)

// Kind is what a bundle is about.
type Kind string

// The kinds.
const (
	Run     Kind = "run"
	Session Kind = "session"
	Stage   Kind = "stage"
)

// Source is the thing that a bundle is about.
type Source struct {
	Kind Kind   `json:"kind"`
	ID   string `json:"id"`
}

// BundleID is the id of the source's bundle.
func (s Source) BundleID() string { return string(s.Kind) + "-" + s.ID }

// Input is all that a bundle is built from. Any list of operations can be one.
type Input struct {
	Source     Source
	Operations []journal.Sealed          // oldest first
	Earlier    []journal.Sealed          // those of which an operation may be a retry
	Links      map[string][]journal.Link // by operation

	// Either of these means that Operations may lack some.
	Damaged bool // the journal fails verification
	Pruned  bool // retention has reached the time of the source
}

// Gather reads a source's records. A run's id may be cut short.
func Gather(ctx context.Context, r *runner.Runner, source Source, progress func(stage string, done, total int64)) (in Input, err error) {
	if source.Kind == Run {
		in, err = gatherRun(ctx, r, source.ID)
	} else {
		in, err = gatherGroup(ctx, r, source, progress)
	}
	if err != nil {
		return in, err
	}
	var verified []string
	for _, op := range in.Operations {
		if op.Integrity != nil {
			continue
		} else if op.Outcome == journal.Running {
			return in, fmt.Errorf("operation %s is still running; build its evidence once it has ended", op.ID)
		}
		verified = append(verified, op.ID)
	}
	if len(verified) > 0 {
		in.Links, err = r.Links(ctx, verified)
	}
	return in, err
}

func gatherRun(ctx context.Context, r *runner.Runner, id string) (Input, error) {
	op, err := r.Sealed(ctx, id)
	in := Input{Source: Source{Run, op.ID}, Operations: []journal.Sealed{op}}
	if err != nil || op.Integrity != nil {
		return in, err
	}
	for _, group := range []Source{{Session, op.Session}, {Stage, op.Stage}} {
		if group.ID == "" {
			continue
		}
		all, err := members(ctx, r, group)
		if err != nil {
			return in, err
		}
		place := slices.IndexFunc(all, func(s journal.Sealed) bool { return s.ID == op.ID })
		in.Earlier = append(in.Earlier, all[:max(0, place)]...)
	}
	return in, nil
}

func members(ctx context.Context, r *runner.Runner, group Source) ([]journal.Sealed, error) {
	if group.Kind == Stage {
		return r.StageRecords(ctx, group.ID)
	}
	return r.Session(ctx, group.ID)
}

// gatherGroup verifies the whole journal, since no query finds a failed step that was removed or moved to another group.
func gatherGroup(ctx context.Context, r *runner.Runner, source Source, progress func(string, int64, int64)) (Input, error) {
	all, err := members(ctx, r, source)
	if err != nil {
		return Input{}, err
	} else if len(all) == 0 {
		return Input{}, fmt.Errorf("no operation has the %s %q; `cordon operations --json` gives the %[1]s of each", source.Kind, source.ID)
	}
	audit, err := r.VerifyJournal(ctx, journal.Audit{Progress: progress})
	in := Input{Source: source, Operations: all, Damaged: audit.FaultCount > 0}
	if audit.Pruned > 0 && audit.Oldest != nil {
		in.Pruned = !audit.Oldest.Before(began(ctx, r, source))
	}
	return in, err
}

// began is when a session or a stage was opened. If nothing says so any more, it is before every record.
func began(ctx context.Context, r *runner.Runner, group Source) time.Time {
	if group.Kind == Stage {
		if info, err := r.FindStage(ctx, group.ID, false); err == nil {
			return info.Created
		}
	}
	return journal.IDTime(group.ID)
}
