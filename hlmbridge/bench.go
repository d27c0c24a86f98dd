// Package hlmbridge is what the HLM and Energy workbenches share: Python operations in the
// sandbox, and the proposals and active revisions that come of them.
//
//	b, err := hlmbridge.Open(r, kind, hlmbridge.Options{})
//	turn, err := b.Lock(ctx, hlmbridge.Refuse)
//	defer turn.Close()
//	draft, err := turn.Draft()
//	run, err := b.Compute(ctx, hlmbridge.Computation{Operation: "preview", Output: draft.Output}, &measured)
//	proposal, err := draft.Seal(ctx, hlmbridge.Record{Runtime: run.Runtime, Checks: judge(measured)}, "candidate.pt")
//
// Go owns the state, the locks, the fingerprints and the decisions. All of it is in Cordon's home, which no
// sandboxed step can reach. The image is trusted to compute honestly.
package hlmbridge

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"cordon/internal/durable"
	"cordon/internal/flock"
	"cordon/internal/home"
	"cordon/internal/journal"
	"cordon/runner"
)

// Kind is what differs between the workbenches.
type Kind struct {
	Name  string // of its command, its Python module and its records
	Needs []Need
	// Base returns the digest of a subject as it is now without any edit: a source checkpoint, or a verified model.
	Base func(ctx context.Context, b *Bench, subject string) (string, error)
	// Revision names the file of a proposal that applying it selects.
	Revision string
	// Original, if set, names the file of a subject's first proposal that is a copy of the unedited subject.
	Original string
}

// Options connect a Bench to its caller. Each may be left out.
type Options struct {
	Session  string // groups the records
	Notify   func(notice string)
	Progress func(what string, done, total int64) // called from several goroutines at once
}

// Bench is one workbench in one workspace.
type Bench struct {
	Kind
	Options
	Runner  *runner.Runner
	Setting *runner.Setting

	dir string
}

// Open reads policy. It creates nothing, and needs no image.
func Open(r *runner.Runner, kind Kind, options Options) (*Bench, error) {
	s, err := r.Setting()
	if err != nil {
		return nil, err
	}
	if options.Notify == nil {
		options.Notify = func(string) {}
	}
	if options.Progress == nil {
		options.Progress = func(string, int64, int64) {}
	}
	return &Bench{Kind: kind, Options: options, Runner: r, Setting: s, dir: filepath.Join(s.Home.Workbenches(), home.Key(s.Workspace.Root), kind.Name)}, nil
}

// IfBusy says what to do while another operation has the workbench.
type IfBusy bool

// An operation that only reads waits. One that writes is refused, since its user has not seen the other's outcome.
const (
	Wait   IfBusy = true
	Refuse IfBusy = false
)

// Turn is the sole use of a workbench, which ends with Close or with the process.
type Turn struct {
	*Bench
	lock *os.File
}

// Lock takes the workbench, and removes what a dead operation left.
func (b *Bench) Lock(ctx context.Context, ifBusy IfBusy) (*Turn, error) {
	if err := b.Setting.Home.Create(); err != nil {
		return nil, err
	}
	lock, err := flock.Dir(b.dir, flock.Exclusive|flock.NoWait)
	if errors.Is(err, flock.ErrBusy) {
		if ifBusy == Refuse {
			return nil, runner.Refuse(fmt.Errorf("refused: another %s operation is running in this workspace; try again when it has ended", b.Name))
		}
		b.Notify(fmt.Sprintf("waiting for another %s operation in this workspace", b.Name))
		lock, err = flock.Await(ctx, b.dir, flock.Exclusive)
	}
	if err != nil {
		return nil, fmt.Errorf("lock the %s workbench: %w", b.Name, durable.Explain(err))
	}
	t := &Turn{b, lock}
	_ = durable.RemoveAll(t.drafts()) // it is tried again at Close
	return t, nil
}

// Close removes every draft that was not sealed, and lets go.
func (t *Turn) Close() {
	if err := durable.RemoveAll(t.drafts()); err != nil {
		t.Notify(fmt.Sprintf("remove an unfinished proposal: %v; the next operation tries again", err))
	}
	_ = t.lock.Close()
}

// operation describes the workbench's own work to the journal.
func (b *Bench) operation(verb string, args ...string) runner.HostOperation {
	return runner.HostOperation{Kind: b.Name + "-" + verb, Args: args, Facts: journal.Facts{Session: b.Session}}
}

func (b *Bench) drafts() string    { return filepath.Join(b.dir, "drafts") }
func (b *Bench) proposals() string { return filepath.Join(b.dir, "proposals") }
