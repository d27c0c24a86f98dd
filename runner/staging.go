package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cordon/internal/gitrepo"
	"cordon/internal/protect"
	"cordon/internal/stage"
	"cordon/policy"
	"cordon/sandbox"
)

// Values of Step.Stage other than an id.
const (
	StageCurrent = "current" // the workspace's newest open stage, or a new one if it has none
	StageNew     = "new"

	stageOfDispatch = "\x00dispatch" // like StageNew, for ForkStage alone
)

// staging is a box's part in a stage.
type staging struct {
	*stage.Stage
	scope  stage.Scope
	unused bool // it was made for this step, which has not run
}

// stagedBy says why the step works on a stage, or is "".
func stagedBy(p *policy.Policy, step Step) string {
	if step.Stage != "" {
		return "--stage"
	}
	rule, _ := p.NeedsStage(readOnly(step))
	return rule
}

func (r *Runner) stages(s *Setting) stage.Store {
	return stage.StoreOf(s.Home, s.Workspace.Root, r.config.Notify)
}

// scope reads what steps may see of the workspace, and what they may change.
func (r *Runner) scope(s *Setting) (sc stage.Scope, err error) {
	sc = stage.Scope{Cache: s.Home.WorkspaceCache(s.Workspace.Root), Progress: r.config.Progress}
	if sc.Git, err = gitrepo.Discover(s.Workspace.Root, sc.Cache); err == nil {
		sc.Rules, err = protect.NewRules(protect.Options{Policy: s.Policy, Git: sc.Git, Own: r.programs(), CacheDir: sc.Cache})
	}
	return sc, err
}

// enter gives the box its stage, if it needs one, and binds the content that a stage's or a verifier's step will see.
func (op *operation) enter(b *Box) (err error) {
	if b.job != nil {
		return nil
	}
	ctx := op.control.ctx
	if err := op.stages(b.Setting).Settle(ctx); err != nil {
		return err
	}
	staged := stagedBy(b.Policy, op.step) != ""
	if !staged && op.step.Check == nil {
		return nil
	}
	// A link that another step has changed would lead the rules astray.
	var sc stage.Scope
	if err := b.withSteadyLinks(ctx, func() (err error) { sc, err = op.scope(b.Setting); return err }); err != nil {
		return err
	}
	if !staged {
		op.receipt.Content, err = sc.Content(ctx)
		return err
	}
	if b.stage, err = op.takeStage(ctx, b.Setting, sc, b.User, op.step.Stage); err != nil {
		return err
	}
	op.receipt.Stage, op.receipt.Content = b.stage.ID, b.stage.Content()
	return nil
}

// OpenStage returns the id of the stage that which names as Step.Stage would, and makes it if need be.
func (r *Runner) OpenStage(ctx context.Context, which string) (id string, err error) {
	s, err := r.Setting()
	if err != nil {
		return "", err
	}
	op := r.newOperation(ctx, Step{Stage: which})
	defer op.release()
	b, err := r.newBox(ctx, s, op.step)
	if err != nil {
		return "", err
	}
	if err = op.enter(b); err == nil {
		id, b.stage.unused = b.stage.ID, false
	}
	return id, errors.Join(err, b.close())
}

// takeStage holds the stage that which names, or for "" a new one that lasts for this step.
func (r *Runner) takeStage(ctx context.Context, s *Setting, sc stage.Scope, user sandbox.User, which string) (*staging, error) {
	if err := s.Home.Create(); err != nil {
		return nil, err
	}
	turn, err := r.stages(s).Lock(ctx)
	if err != nil {
		return nil, err
	}
	infos, _ := turn.List() // a damaged stage is no reason against another
	info, exists := stage.Current(infos)
	if which == "" || which == StageNew || which == stageOfDispatch || which == StageCurrent && !exists {
		defer turn.Close()
		flags, create := r.config.Flags, turn.Create
		if which == stageOfDispatch {
			create = turn.Copy
		}
		made, err := create(ctx, sc, user, stage.Origin{Automatic: which == "", Engine: flags.Engine, Image: flags.Image})
		if err != nil {
			return nil, err
		}
		if which != "" && !made.Dispatch {
			r.config.Notify(fmt.Sprintf("opened stage %s; the workspace stays as it is until `cordon stage apply`", made.ID))
			err = made.Share()
		}
		return &staging{made, sc, true}, err
	}
	if turn.Close(); which != StageCurrent {
		if info, err = r.FindStage(ctx, which, true); err != nil {
			return nil, refusal{err}
		}
	} else {
		age := time.Since(info.Created).Round(time.Second)
		r.config.Notify(fmt.Sprintf("continuing stage %s, a copy of the workspace as it was %v ago; --stage=new opens another", info.ID, age))
	}
	return r.resumeStage(ctx, info, sc)
}

func (r *Runner) resumeStage(ctx context.Context, info stage.Info, sc stage.Scope) (*staging, error) {
	held, err := r.holdForSteps(info, sc)
	if err != nil {
		return nil, err
	}
	err = held.Scan(ctx)
	if held.CloseFiles(); err != nil {
		held.Close()
		return nil, err
	}
	return &staging{Stage: held, scope: sc}, nil
}

// settleStage looks at what the step changed, and applies that if only a path rule made it a stage.
func (op *operation) settleStage(box *Box) error {
	st, ctx := box.stage, op.control.ctx
	if box.readOnly {
		st.unused = st.Automatic
		return nil
	}
	if st.unused = false; ctx.Err() != nil {
		ctx = context.WithoutCancel(ctx) // the work of a cancelled step counts, as it does without a stage
	}
	var closeErr error
	if box.lease == nil {
		closeErr = box.box.Close()
	}
	op.clearStrays(box)
	if err := errors.Join(closeErr, st.Scan(ctx)); err != nil {
		return fmt.Errorf("the step's work stays in stage %s: %w", st.ID, err)
	}
	st.KeepOriginals()
	if !st.Automatic {
		st.CloseFiles() // a shared box holds the stage for longer than this step
		return nil
	}
	a := application{Runner: op.Runner, s: box.Setting, stage: st.Stage, rules: st.scope.Rules, venue: box.venue, record: &op.receipt.Record, atOnce: true}
	err := a.apply(ctx, Applying{})
	op.receipt.Dropped, op.receipt.Rescued = a.Dropped, a.Rescued
	if st.unused = err == nil && a.idle; st.unused {
		return nil
	} else if err != nil {
		err = fmt.Errorf("%w\nThe step ran in a stage because of %s.", err, stagedBy(box.Policy, op.step)) //nolint:revive,staticcheck // it ends a report
	}
	return errors.Join(err, st.Seal())
}

func (st *staging) close() (err error) {
	if st.unused && st.Alone() {
		err = st.Remove()
	}
	st.Close()
	return err
}
