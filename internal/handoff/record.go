// Package handoff keeps the one record of a dispatch: the state that the user approved, the gate that
// compares it with the present, the target of the work, and the count of workers.
//
// The record lies in Cordon's home, beyond any step's reach. It does not defend against the user's own programs.
package handoff

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/journal"
	"cordon/internal/reason"
	"cordon/runner"
)

// The reasons for a refusal.
const (
	Drifted         reason.Code = "handoff_drift"
	CheckStale      reason.Code = "handoff_check_stale"
	BadDocument     reason.Code = "handoff_document_unreadable"
	BadTarget       reason.Code = "handoff_target_invalid"
	TargetExists    reason.Code = "handoff_target_exists"
	TargetUnready   reason.Code = "handoff_target_unready"
	Unknown         reason.Code = "handoff_record_unknown"
	Busy            reason.Code = "handoff_record_busy"
	Damaged         reason.Code = "handoff_record_damaged"
	Newer           reason.Code = "handoff_record_newer"
	WorkersSpent    reason.Code = "handoff_workers_exhausted"
	WorkerUncertain reason.Code = "handoff_worker_uncertain"
)

// Spec is what the user approves by starting a dispatch.
type Spec struct {
	Target    Target
	Documents []string // from the top of the workspace; an absolute path must be the user's own choice
	Limits    Limits   // a zero, or more than policy allows, is policy's
	Pool      string   // dispatches with the same one, such as a conversation's id, share policy's limits
	Stage     string   // a staged caller's, which stands in for the workspace's files
	Session   string   // of the journal; the dispatch's id by default
	State     any      // the coordinator's own
}

// Info is what a record holds.
type Info struct {
	ID        string    `json:"id"`
	Created   time.Time `json:"created"`
	Workspace string    `json:"workspace"`
	Session   string    `json:"session"`
	Stage     string    `json:"stage,omitempty"`
	Target    Target    `json:"target"`

	Documents map[string]string `json:"documents,omitempty"` // the approved hashes, by path
	// Basis changes when the user accepts other files or documents. A check counts only under its own.
	Basis     string     `json:"basis"`
	Decisions []Decision `json:"decisions"`
	Moves     []Moved    `json:"moves,omitempty"`

	Pool    string            `json:"pool,omitempty"`
	Limits  Limits            `json:"limits"`
	Workers map[string]Status `json:"workers"`

	State json.RawMessage `json:"state,omitempty"`

	// These are not stored.
	Live    bool   `json:"live,omitempty"`    // a coordinator holds it
	Problem string `json:"problem,omitempty"` // why List could not read it
}

func (i Info) clone() Info {
	i.Documents, i.Workers = maps.Clone(i.Documents), maps.Clone(i.Workers)
	i.Decisions, i.Moves = slices.Clone(i.Decisions), slices.Clone(i.Moves)
	return i
}

// Record is a dispatch that this process alone coordinates. It is safe for concurrent use.
type Record struct {
	source  *runner.Runner
	setting *runner.Setting // the source's
	id, dir string
	lock    *os.File
	queue   chan struct{} // holds the worker that is next for a slot

	mu     sync.Mutex
	stored stored

	// looking is held while the workspace is compared or changed, and is taken before mu. It guards what follows.
	looking  sync.Mutex
	target   *runner.Runner // the source, until a worktree is ready
	approved baseline
	last     view
	looks    atomic.Int64
	verdict  *verdict
}

// Check says why Create would refuse the spec.
func Check(ctx context.Context, r *runner.Runner, spec Spec) error {
	_, err := draft(ctx, r, spec)
	return err
}

// draft returns a record that has looked at the workspace, and is not stored.
func draft(ctx context.Context, r *runner.Runner, spec Spec) (*Record, error) {
	s, err := r.Setting()
	if err != nil {
		return nil, err
	}
	now := time.Now().UTC()
	h := &Record{source: r, target: r, setting: s, id: journal.NewID(now), queue: make(chan struct{}, 1)}
	info := &h.stored.Info
	*info = Info{
		ID: h.id, Created: now, Workspace: s.Workspace.Root, Session: cmp.Or(spec.Session, h.id), Stage: spec.Stage, Target: spec.Target,
		Documents: map[string]string{}, Pool: spec.Pool, Limits: h.ceiling().lower(spec.Limits), Workers: map[string]Status{},
	}
	if info.State, err = json.Marshal(spec.State); err != nil {
		return nil, err
	}
	for _, name := range spec.Documents {
		if _, err := h.read(ctx, name); err != nil {
			return nil, BadDocument.Errorf("read the document %q: %w; name a file that exists", name, err)
		}
		info.Documents[name] = ""
	}
	seen, err := h.observe(ctx)
	if err != nil {
		return nil, err
	}
	info.Target, err = h.choose(ctx, spec.Target, seen)
	return h, err
}

// Create records a new dispatch, and the workspace as it is now. It changes nothing there: see Prepare.
func Create(ctx context.Context, r *runner.Runner, spec Spec) (*Record, error) {
	h, err := draft(ctx, r, spec)
	if err != nil {
		return nil, err
	}
	s, seen := h.setting, h.last
	if err := errors.Join(s.Home.Create(), h.joinPool(ctx)); err != nil {
		return nil, err
	}
	// Under its own name, a directory always has a record.
	store := storeOf(s)
	h.dir = filepath.Join(store, ".new-"+h.id)
	if h.lock, err = flock.Dir(h.dir, flock.Exclusive); err != nil {
		return nil, unsaved(err)
	}
	err = h.approve(baseline{Seen: seen}, func(i *Info) {
		i.Basis = seen.basis()
		i.decide("create", Passed, seen, nil)
	})
	if err == nil {
		err = errors.Join(os.Rename(h.dir, filepath.Join(store, h.id)), durable.Sync(store), durable.Sync(s.Home.Dispatches()), durable.Sync(s.Home.Data))
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(h.dir), h.Close())
	}
	h.dir = filepath.Join(store, h.id)
	return h, nil
}

// Open takes over the workspace's dispatch whose id starts with prefix, or with "" its newest.
// The workers that were running are Uncertain until Reconcile.
func Open(ctx context.Context, r *runner.Runner, prefix string) (*Record, error) {
	s, dir, err := locate(r, prefix)
	if err != nil {
		return nil, err
	}
	h := &Record{source: r, target: r, setting: s, id: filepath.Base(dir), dir: dir, queue: make(chan struct{}, 1)}
	if h.lock, err = take(ctx, dir); err != nil {
		return nil, err
	}
	if h.stored, err = load(dir); err == nil {
		h.approved, err = loadBaseline(dir, h.stored.Baseline)
	}
	if err = cmp.Or(err, s.Home.Create()); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	h.stored.doubt()
	h.last = h.approved.Seen
	return h, nil
}

// Close lets another coordinator take over. All is on disk already.
func (h *Record) Close() error { return h.lock.Close() }

// Info returns the record as it is now.
func (h *Record) Info() Info {
	h.mu.Lock()
	defer h.mu.Unlock()
	info := h.stored.clone()
	info.Live = true
	return info
}

// Save replaces the coordinator's own state. It is on disk when that returns.
func (h *Record) Save(state any) error {
	data, err := json.Marshal(state)
	if err != nil {
		return err
	}
	return h.update(func(s *stored) error { s.State = data; return nil })
}

// update stores a change, or on any error leaves the record as it was.
func (h *Record) update(change func(*stored) error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	next := h.stored
	next.Info = next.clone()
	if err := change(&next); err != nil {
		return err
	}
	if err := write(filepath.Join(h.dir, recordFile), next); err != nil {
		return err
	}
	h.stored = next
	return nil
}

func unsaved(err error) error {
	return fmt.Errorf("save the dispatch's record: %w", durable.Explain(err))
}
