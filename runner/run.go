package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"cordon/internal/gitstep"
	"cordon/internal/journal"
	"cordon/policy"
	"cordon/sandbox"
)

// Run runs step. The receipt has an outcome and an exit code, except with
// ErrNotLinked. An error says why they are Cordon's and not the command's.
func (r *Runner) Run(ctx context.Context, step Step) (Receipt, error) {
	op := r.newOperation(ctx, step)
	defer op.release()
	box, err := op.start()
	if errors.Is(err, ErrNotLinked) {
		return Receipt{}, err
	}
	if err == nil {
		err = op.execute(box)
	}
	if errors.Is(err, context.Canceled) && op.control.cancelled() != 0 && !op.ran {
		err = errCancelled
	}
	if err != nil {
		op.fail(err)
	}
	if box != nil && box.lease != nil {
		step.Shared.leave(box)
	} else if box != nil {
		// The step's processes are gone. Taking the box apart only waits for the kernel or the engine, so nobody waits for it.
		r.closing.Go(func() {
			if err := box.close(); err != nil {
				r.config.Notify(err.Error())
			}
		})
	}
	op.judgeCheck()
	op.conclude()
	err = errors.Join(err, op.finish())
	return op.receipt, err
}

// operation is one step on its way through the journal.
type operation struct {
	*Runner
	step    Step
	control *control
	receipt Receipt
	scratch *scratch
	intent  func() error // waits until the intent is on disk; nil before that was tried
	ran     bool
	took    time.Duration // the command's own wall time
	tail    string        // the end of its output
	pruning sync.WaitGroup
}

func (r *Runner) newOperation(ctx context.Context, step Step) *operation {
	kind, facts := "run", journal.Facts{Session: step.Session, Call: r.call, Confinement: r.confinementFact()}
	step.ReadOnly = step.ReadOnly || r.confined.ReadOnly()
	if step.Shell {
		step.Args = append([]string{"sh"}, step.Args...)
	}
	if step.Check != nil {
		kind, facts.Check = "verify", &step.Check.Check
	} else if step.Job != nil {
		kind = step.Job.Kind
	} else if step.Shell && (r.call == nil || !step.Git) {
		kind = "shell"
	} else if access(step) != gitstep.NotGit {
		kind = "git"
	}
	now := time.Now()
	return &operation{Runner: r, step: step, control: newControl(ctx, step.Signals), receipt: Receipt{Record: journal.Record{
		ID: journal.NewID(now), Kind: kind, Outcome: journal.Running, Started: now, PID: os.Getpid(), ArgsHash: journal.Hash(step.Args...), Facts: facts,
	}}}
}

func access(step Step) gitstep.Access {
	level := gitstep.ParseCommand(step.Args).Access()
	if level == gitstep.NotGit && step.Git {
		return gitstep.Checkout
	}
	return level
}

func readOnly(step Step) bool {
	return step.ReadOnly || step.Job != nil || access(step) == gitstep.Reads
}

// start decides, and returns a box once the intent is on disk. With an error the box, if any, must be closed.
func (op *operation) start() (*Box, error) {
	s, err := op.Setting()
	if err != nil {
		return nil, refusal{err}
	}
	record := &op.receipt.Record
	record.WorkspaceHash, record.PolicyDigest, record.Engine = journal.Hash(s.Workspace.Root), s.Policy.Digest(), s.Policy.Execution.Engine
	if len(op.step.Args) == 0 {
		return nil, refusal{errors.New("a step needs a command")}
	}
	decision := s.Policy.Decide(op.step.Args)
	if decision.Verdict == policy.Deny {
		return nil, refusal{fmt.Errorf("refused: %s; `cordon policy show` lists the rules", decision.Reason)}
	}
	box, err := op.newBox(op.control.ctx, s, op.step)
	if err != nil {
		return nil, err
	}
	if box.image != nil {
		record.Image = box.image.Digest
	}
	if decision.Verdict == policy.Ask && !op.config.Confirm(decision.Reason+". Run it?") {
		record.Note(journal.TagEscalation, "a rule asked for the user's word, which was not given")
		return box, refusal{fmt.Errorf("refused: %s; that needs your word, at a terminal or with --yes", decision.Reason)}
	}
	if op.scratch, err = newScratch(s.Home, record.ID); err != nil {
		return box, err
	}
	shared := op.step.Shared
	if shared != nil && !op.canShare(box) {
		shared.review(op.config.Notify)
		shared = nil
	}
	if err := op.enter(box); err != nil {
		return box, err
	}

	// Opening a box executes nothing, so it need not wait for the disk. The container starts
	// first because forking is much slower while SQLite is filling memory.
	engine := box.engine
	if warmer, ok := engine.(sandbox.Warmer); ok && shared == nil {
		var release func()
		engine, release = warmer.Warm(box.User, s.limits())
		defer release()
	}
	saved, intent := make(chan error, 1), *record
	go func() { saved <- op.save(op.control.ctx, intent) }()
	op.intent = sync.OnceValue(func() error { return <-saved })
	if shared == nil {
		op.sweep(op.control.ctx, s, box.venue)
		err = box.open(op.control.ctx, engine, op.scratch.dir)
	} else {
		err = shared.admit(op.control.ctx, box)
	}
	if intentErr := op.intent(); intentErr != nil {
		return box, unrecorded{fmt.Errorf("nothing ran, because it could not be recorded: %w", intentErr)}
	}
	op.prune(s)
	return box, err
}

func (op *operation) fail(err error) {
	switch sig := op.control.cancelled(); {
	case sig != 0 && !op.ran:
		op.receipt.End(journal.Cancelled, 128+int(sig))
	case errors.As(err, new(refusal)):
		op.receipt.End(journal.Denied, StatusRefused)
	default:
		op.receipt.End(journal.SandboxError, StatusRefused)
	}
}

// finish commits the outcome.
func (op *operation) finish() error {
	if op.intent != nil && op.intent() != nil {
		return nil //nolint:nilerr // start has returned that error
	}
	err := op.save(op.control.ctx, op.receipt.Record)
	switch {
	case err == nil || op.intent == nil && op.receipt.Outcome != journal.Denied && op.call == nil:
		return nil // the failure that ended the step has the same cause
	case !op.ran:
		return unrecorded{fmt.Errorf("this could not be recorded: %w", err)}
	}
	err = fmt.Errorf("the step ran and ended as %q with status %d, but the journal will show it as unknown: %w", op.receipt.Outcome, *op.receipt.ExitCode, err)
	op.receipt.End(journal.Unknown, StatusRefused)
	return unrecorded{err}
}

func (op *operation) release() {
	op.pruning.Wait()
	op.control.stop()
	if op.scratch != nil && op.step.Shared != nil { // its caller lives on
		op.closing.Go(op.scratch.remove)
	} else if op.scratch != nil {
		op.scratch.remove()
	}
}
