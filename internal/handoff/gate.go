package handoff

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"cordon/internal/termtext"
)

// Outcome is what the gate, or the user, decided.
type Outcome string

// The outcomes.
const (
	Passed   Outcome = "passed"
	Held     Outcome = "held"
	Accepted Outcome = "accepted" // by the user
)

// Decision is one use of the gate.
type Decision struct {
	Time    time.Time `json:"time"`
	Before  string    `json:"before"` // what was about to happen
	Outcome Outcome   `json:"outcome"`
	Ref     string    `json:"ref,omitempty"`
	Commit  string    `json:"commit,omitempty"`
	Basis   string    `json:"basis"`
	Moved   []string  `json:"moved,omitempty"`
}

func (i *Info) decide(before string, outcome Outcome, v view, moved []string) {
	if n := len(i.Decisions); outcome == Held && i.Decisions[n-1].Outcome == Held && slices.Equal(i.Decisions[n-1].Moved, brief(moved)) {
		return // every waiting worker meets the same hold
	}
	i.Decisions = append(i.Decisions, Decision{time.Now().UTC(), before, outcome, v.Ref, v.Commit, i.Basis, brief(moved)})
}

func brief(lines []string) []string {
	if len(lines) <= termtext.Listed {
		return lines
	}
	return append(slices.Clone(lines[:termtext.Listed]), fmt.Sprintf("and %d more", len(lines)-termtext.Listed))
}

// Drift holds the work, because what the user approved has moved. It comes wrapped in the code Drifted.
type Drift struct {
	Moved []string // a line for each thing, safe for a terminal
	seen  view
}

func (d *Drift) Error() string {
	return "the work is held, because this has changed since it was approved:\n  " + strings.Join(brief(d.Moved), "\n  ") +
		"\nput it back and run `cordon dispatch resume`, or add --accept to go on from the new state"
}

// Key identifies the new state, so that the user's word can be carried to another process.
// Moved will not do for that: it reads the same after a second edit of the same file.
func (d *Drift) Key() string {
	return hash(fmt.Appendf(nil, "%q", []any{d.seen.Identity, d.seen.Ref, d.seen.Commit, d.seen.Index, d.seen.basis()}))
}

// baseline is the state that the gate expects, and the coordinator's own change that may have begun.
type baseline struct {
	Seen    view
	Pending *intent
}

// verdict is the result of one look.
type verdict struct {
	seen  view
	drift *Drift
}

// Gate returns a *Drift unless all is as the user approved it. Started, Prepare and Advance call it themselves.
func (h *Record) Gate(ctx context.Context) error {
	_, err := h.gate(ctx, "continue")
	return err
}

// gate lets callers share a look, but only one that began after they had asked.
func (h *Record) gate(ctx context.Context, before string) (view, error) {
	asked := h.looks.Load()
	h.looking.Lock()
	defer h.looking.Unlock()
	if err := h.ready(); err != nil {
		return view{}, err
	} else if h.verdict == nil || h.looks.Load() == asked {
		return h.look(ctx, before)
	}
	return h.verdict.result()
}

func (v *verdict) result() (view, error) {
	if v.drift != nil {
		return v.seen, Drifted.Errorf("%w", v.drift)
	}
	return v.seen, nil
}

// look compares afresh, and records a hold.
func (h *Record) look(ctx context.Context, before string) (view, error) {
	h.looks.Add(1)
	h.verdict = nil
	seen, err := h.settle(ctx)
	if err != nil {
		return seen, err
	}
	if t := h.Info().Target; t.Ready && t.Kind != Checkout && seen.Ref != heads+t.Branch {
		return seen, TargetUnready.Errorf("the work is for the branch %s, but %s has %s checked out; switch back, and resume", t.Branch, t.Path, branchName(seen.Ref))
	}
	v := &verdict{seen: seen}
	if moved := seen.since(h.approved.Seen); len(moved) > 0 {
		v.drift = &Drift{moved, seen}
		if err := h.update(func(s *stored) error { s.decide(before, Held, seen, moved); return nil }); err != nil {
			return seen, err
		}
	}
	h.verdict = v
	return v.result()
}

// Accept is the user's word on the state that d describes, and on no later one.
// If files or documents have moved, the record gets a new Basis.
func (h *Record) Accept(d *Drift) error {
	h.looking.Lock()
	defer h.looking.Unlock()
	return h.approve(baseline{Seen: d.seen}, func(i *Info) {
		if d.seen.basis() != h.approved.Seen.basis() {
			i.Basis = hash([]byte(i.Basis + d.seen.basis()))
		}
		i.decide("continue", Accepted, d.seen, d.Moved)
	})
}
