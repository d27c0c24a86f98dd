package approvals

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"cordon/internal/flock"
	"cordon/internal/journal"
	"cordon/runner"
)

const maxEvidence = 4096 // bytes

// Ledger changes a workspace's approvals: one change at a time across processes, and each one journalled.
type Ledger struct {
	Runner  *runner.Runner
	Setting *runner.Setting
}

// Store is where the approvals can be read.
func (l Ledger) Store() Store { return StoreOf(l.Setting.Home, l.Setting.Workspace.Root) }

// Grant records an approval of a parsed request, if the user agrees to the question.
func (l Ledger) Grant(ctx context.Context, q Request, evidence string, agree func(question string) bool) (*Approval, error) {
	if err := checkEvidence(evidence, ""); err != nil {
		return nil, err
	}
	q, root := q.orScope("."), l.Setting.Workspace.Root
	if !agree(fmt.Sprintf("approve one %s in %s?", q, root)) {
		return nil, ErrNeedsWord.Errorf("nothing was approved: %w", runner.ErrNeedsWord)
	}
	a := &Approval{Version: version, ID: journal.NewID(time.Now()), Workspace: root, Request: q, Attestation: "operator-attested"}
	return l.locked(ctx, func() (*Approval, error) {
		return a, l.record(ctx, a, Event{Action: "grant", State: Granted, Evidence: evidence}, nil)
	})
}

// Prepare uses an approval up. Only if it returns no error may the operation be performed.
func (l Ledger) Prepare(ctx context.Context, id string, q Request) (*Approval, error) {
	return l.change(ctx, id, Event{Action: "prepare", State: Prepared}, func(a *Approval, _ *Event) error {
		if a.State != Granted {
			return ErrSpent.Errorf("%s cannot be used, since its state is %s; do not perform the %s, and see `cordon approvals show %[1]s`", a.ID, a.State, a.Operation)
		} else if names := a.differences(q.orScope(".")); names != nil {
			return ErrDiffers.Errorf("this differs from the approval in %s; it needs a grant of its own, since %s is for: %s", strings.Join(names, ", "), a.ID, a.Request)
		}
		others, err := l.Store().List()
		if err != nil { // it may be the one that holds
			return err
		}
		for _, other := range others {
			if other.blocks(q) {
				return ErrHeld.Errorf("the outcome of %s, which concerns the same target, is open (%s); find out what happened, and use `cordon approvals reconcile` or `cancel` on it", other.ID, other.State)
			}
		}
		return l.confirmUnused(ctx, a)
	})
}

// confirmUnused asks the journal, because the file alone may have been edited, or put back from an earlier copy.
func (l Ledger) confirmUnused(ctx context.Context, a *Approval) error {
	key, err := l.key(ctx)
	if err != nil {
		return err
	}
	_, records, err := l.Runner.Members(ctx, journal.SessionGroup, a.ID)
	if err != nil {
		return err
	}
	records = slices.DeleteFunc(records, func(r journal.Sealed) bool { return r.Integrity == nil && r.Outcome == journal.Denied })
	if key != a.Key || len(records) != 1 || records[0].Integrity != nil || records[0].ArgsHash != journal.Hash(journalArgs(a, a.History[0])...) {
		return ErrUnconfirmed.Errorf("the journal does not show %s as granted and unused, as after a restore, an edit or a crash; make sure that the %s has not taken place, and grant it anew", a.ID, a.Operation)
	}
	return nil
}

// Report is the operator's word on how an operation ended.
type Report struct {
	Outcome  State
	Done     *Request // what was performed; a success needs it. With no scope, that is the approved one.
	Evidence string
}

// Result records how a prepared operation ended. One that was never prepared, or had ended otherwise, becomes a mismatch.
func (l Ledger) Result(ctx context.Context, id string, r Report) (*Approval, error) {
	if err := r.check(""); err != nil {
		return nil, err
	}
	return l.change(ctx, id, Event{Action: "result"}, func(a *Approval, e *Event) error {
		if a.State.Held() {
			return ErrHeld.Errorf("%s is held (%s); find out what happened, and use `cordon approvals reconcile` or `cancel`", a.ID, a.State)
		}
		r.fill(a, e, a.State == Prepared || a.State == r.Outcome)
		return nil
	})
}

// Reconcile records what an investigation found of an open outcome.
func (l Ledger) Reconcile(ctx context.Context, id string, r Report) (*Approval, error) {
	if err := r.check("how you know the outcome"); err != nil {
		return nil, err
	}
	return l.change(ctx, id, Event{Action: "reconcile"}, func(a *Approval, e *Event) error {
		r.fill(a, e, true)
		return needOpen(a)
	})
}

// Cancel closes an intent whose operation never ran. The approval stays used.
func (l Ledger) Cancel(ctx context.Context, id, evidence string) (*Approval, error) {
	if err := checkEvidence(evidence, "how you know that nothing ran"); err != nil {
		return nil, err
	}
	return l.change(ctx, id, Event{Action: "cancel", State: Cancelled, Evidence: evidence}, func(a *Approval, _ *Event) error { return needOpen(a) })
}

// Revoke withdraws an approval that has not been used.
func (l Ledger) Revoke(ctx context.Context, id string) (*Approval, error) {
	return l.change(ctx, id, Event{Action: "revoke", State: Revoked}, func(a *Approval, _ *Event) error {
		if a.State != Granted {
			return ErrWrongState.Errorf("only an unused approval can be revoked, and the state of %s is %s; see `cordon approvals show %[1]s`", a.ID, a.State)
		}
		return nil
	})
}

func needOpen(a *Approval) error {
	if !a.State.Open() {
		return ErrWrongState.Errorf("%s has no open outcome, since its state is %s; see `cordon approvals show %[1]s`", a.ID, a.State)
	}
	return nil
}

func (r Report) check(neededEvidence string) error {
	if !slices.Contains([]State{Succeeded, Failed, Unknown, Mismatch}, r.Outcome) {
		return ErrInvalid.Errorf("the outcome must be succeeded, failed, unknown or mismatch")
	} else if r.Outcome == Succeeded && r.Done == nil {
		return ErrInvalid.Errorf("a success must say what was done; add the operation and its fields")
	}
	return checkEvidence(r.Evidence, neededEvidence)
}

func (r Report) fill(a *Approval, e *Event, expected bool) {
	e.State, e.Evidence = r.Outcome, r.Evidence
	if r.Done != nil {
		if done := r.Done.orScope(a.Scope...); a.differences(done) != nil {
			e.Reported = &done
		}
	}
	if !expected || e.Reported != nil {
		e.State, e.Claimed = Mismatch, r.Outcome
	}
}

// checkEvidence accepts none unless needed says what it must show.
func checkEvidence(text, needed string) error {
	if needed != "" && strings.TrimSpace(text) == "" {
		return ErrInvalid.Errorf("say with --evidence %s", needed)
	} else if len(text) > maxEvidence || strings.ToValidUTF8(text, "") != text {
		return ErrInvalid.Errorf("the evidence must be UTF-8 text of at most %d bytes; refer to a longer one by its place", maxEvidence)
	}
	return screen("the evidence", text)
}

// change records e, unless decide refuses it, in which case it journals the refusal.
func (l Ledger) change(ctx context.Context, id string, e Event, decide func(*Approval, *Event) error) (*Approval, error) {
	if _, err := l.Store().Find(id); err != nil { // so that a wrong id makes no directory
		return nil, err
	}
	return l.locked(ctx, func() (*Approval, error) {
		a, err := l.Store().Find(id)
		if err != nil {
			return nil, err
		}
		refusal := decide(a, &e)
		return a, l.record(ctx, a, e, refusal)
	})
}

func (l Ledger) locked(ctx context.Context, do func() (*Approval, error)) (*Approval, error) {
	if err := l.Setting.Home.Create(); err != nil {
		return nil, err
	}
	lock, err := flock.Await(ctx, string(l.Store()), flock.Exclusive)
	if err != nil {
		return nil, fmt.Errorf("lock the approvals: %w", err)
	}
	defer lock.Close()
	a, err := do()
	if err != nil {
		return nil, err
	}
	return a, nil
}

// record is the only way to a new state.
func (l Ledger) record(ctx context.Context, a *Approval, e Event, refusal error) error {
	op := runner.HostOperation{Kind: "approval-" + e.Action, Args: journalArgs(a, e), Refusal: refusal, Facts: journal.Facts{Session: a.ID}}
	_, err := l.Runner.Perform(ctx, l.Setting, op, func(record *journal.Record) (err error) {
		if e.State == Granted { // by now there is a key
			if a.Key, err = l.key(ctx); err != nil {
				return err
			}
		}
		e.Time, e.Receipt = record.Started.UTC(), record.ID
		a.State, a.History = e.State, append(a.History, e)
		return l.Store().write(a)
	})
	return err
}

func (l Ledger) key(ctx context.Context) (fingerprint string, _ error) {
	key, err := l.Runner.SigningKey(ctx)
	if err != nil {
		return "", err
	}
	return key.Public().Fingerprint(), nil
}

// journalArgs is what the journal's hash of an event covers.
func journalArgs(a *Approval, e Event) []string {
	args := append([]string{a.ID, a.Workspace, string(e.State), string(e.Claimed), e.Evidence}, a.Words()...)
	if e.Reported != nil {
		args = append(args, e.Reported.Words()...)
	}
	return args
}
