package dispatch

import (
	"encoding/json"
	"fmt"
	"slices"

	"cordon/internal/dispatch/plan"
	"cordon/internal/dispatch/worker"
	"cordon/internal/handoff"
	"cordon/internal/journal"
	"cordon/internal/reason"
)

// version is that of state.
const version = 1

// Why a dispatch is refused, fails or holds.
const (
	NoModel       reason.Code = "dispatch_model_missing"
	NothingToLand reason.Code = "dispatch_cannot_apply"
	Unreadable    reason.Code = "dispatch_state_unreadable"
	WorkerFailed  reason.Code = "dispatch_worker_failed"
	NoWinner      reason.Code = "dispatch_no_winner"
	Weakened      reason.Code = "dispatch_checks_changed"
	Rejected      reason.Code = "dispatch_review_failed"
	OutOfCycles   reason.Code = "dispatch_review_exhausted"
	Tied          reason.Code = "dispatch_council_tied"
	Conflicting   reason.Code = "dispatch_stages_conflict"
	FailedAsOne   reason.Code = "dispatch_recheck_failed"
	Mixed         reason.Code = "dispatch_commit_mixed"
	NeedsWord     reason.Code = "dispatch_needs_word"
	NotCommitted  reason.Code = "dispatch_commit_failed"
)

// Status is where a dispatch stands.
type Status string

// The statuses.
const (
	Running     Status = "running"
	Interrupted Status = "interrupted" // it can be resumed
	Held        Status = "held"        // for the user
	Failed      Status = "failed"
	Succeeded   Status = "succeeded"
)

// stop is a verdict on the work. Any other error is an interruption.
type stop struct {
	error
	status Status
	key    string // of a hold that the user's word lifts
}

func (s *stop) Unwrap() error { return s.error }

func failure(err error) error { return &stop{error: err, status: Failed} }

// Ending is how the last run of a dispatch ended.
type Ending struct {
	Status   Status      `json:"status"`
	Reason   reason.Code `json:"reason,omitempty"`
	Error    string      `json:"error,omitempty"`
	Hold     string      `json:"hold,omitempty"` // identifies one that `resume --accept` lifts
	Evidence string      `json:"evidence,omitempty"`
}

// Outcome is what has come of the work so far.
type Outcome struct {
	Workers   []Worker   `json:"workers"`
	Winner    string     `json:"winner,omitempty"`
	Stages    []string   `json:"stages,omitempty"` // that hold the result
	Conflicts []Conflict `json:"conflicts,omitempty"`
	Final     *Worker    `json:"final,omitempty"` // what is applied
	Applied   []string   `json:"applied,omitempty"`
	Commit    string     `json:"commit,omitempty"`
}

// Worker is one agent's part.
type Worker struct {
	Name string `json:"name"`
	Done bool   `json:"done"`
	worker.Result
	Basis string `json:"basis,omitempty"` // the handoff's, when its stage was copied from the workspace
	// Leans lists its changes to what the checks rest on, if it fails them without those. It is nil until that is known.
	Leans []string `json:"leans_on,omitzero"`
}

// Conflict is a path that two workers changed in different ways.
type Conflict struct {
	Path    string    `json:"path"`
	Workers [2]string `json:"workers"`
}

// state is the coordinator's part of the handoff's record.
type state struct {
	Version int            `json:"version"`
	Plan    *plan.Resolved `json:"plan"`
	Land    Landing        `json:"land,omitempty"`
	Caller  Caller         `json:"caller"`
	Budget  Budget         `json:"budget,omitzero"`
	Decided []string       `json:"decided,omitempty"` // the keys of the decisions in the journal
	Mixed   []string       `json:"mixed,omitempty"`   // the result's files that had uncommitted work of the user's
	Copies  []string       `json:"copies,omitempty"`  // the stages that were made for checks
	Finals  []string       `json:"finals,omitempty"`  // those that have been Final, in which the user may have worked
	Outcome
	Ending
}

func stateOf(info handoff.Info) (s state, err error) {
	if err = json.Unmarshal(info.State, &s); s.Version > version {
		return s, Unreadable.Errorf("a newer Cordon wrote dispatch %s; upgrade Cordon", info.ID)
	} else if err != nil || s.Plan == nil || len(s.Plan.Tasks) == 0 {
		return s, Unreadable.Errorf("the record of dispatch %s is damaged; its work is in `cordon stage list`", info.ID)
	}
	return s, nil
}

// reopen forgets the last ending, and what is worth another try.
func (s *state) reopen() {
	for i, w := range s.Workers {
		if s.mendable(w) {
			s.Workers[i].Done = false
		}
	}
	if s.Final != nil && s.mendable(*s.Final) {
		s.Final = nil
	}
	s.Ending = Ending{}
}

// mendable reports whether a failed dispatch has no verdict on w yet: a provider or a limit cut it short, or a check could not be measured.
func (s *state) mendable(w Worker) bool {
	judged := s.Winner != "" || s.Plan.Mode == plan.Council && len(s.Workers) > len(s.Plan.Tasks) // too late for another entry
	lost := judged && slices.ContainsFunc(s.Plan.Tasks, func(t plan.Task) bool { return t.ID == w.Name })
	unmeasured := w.Conformance == journal.CheckPassed && w.Quality == journal.CheckUnmeasured && len(w.Checks) > 0
	return s.Status == Failed && w.Done && !lost && (w.Execution != worker.Succeeded || unmeasured)
}

// update changes the state, and returns once that is on disk.
func (c *coordinator) update(change func(*state)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.state)
	if err := c.record.Save(c.state); err != nil {
		return fmt.Errorf("save the dispatch: %w", err)
	}
	return nil
}

func (c *coordinator) decided(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.state.Decided, key)
}

func (o *Outcome) place(name string) int {
	return slices.IndexFunc(o.Workers, func(w Worker) bool { return w.Name == name })
}

// worker returns what is saved of one, which may be only its name.
func (c *coordinator) worker(name string) Worker {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := c.state.place(name); i >= 0 {
		return c.state.Workers[i]
	}
	return Worker{Name: name}
}

func (c *coordinator) keep(workers ...Worker) error {
	return c.update(func(s *state) {
		for _, w := range workers {
			if i := s.place(w.Name); i >= 0 {
				s.Workers[i] = w
			} else {
				s.Workers = append(s.Workers, w)
			}
		}
	})
}
