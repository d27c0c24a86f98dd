package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"cordon/internal/dispatch/plan"
	"cordon/internal/dispatch/recipe"
	"cordon/internal/journal"
	"cordon/internal/verify"
	"cordon/runner"
)

// keptOutput is how much of the end of a failed check's output a result holds.
const keptOutput = 8 << 10

// Measure runs the task's checks on the result's stage, and replaces its Quality, Checks and Content. It calls no provider.
//
// The checks need the whole project and may write, so they run on a copy, which is then discarded: nothing that they do becomes
// part of the work. One that changes the copy's sources does not get to change what the next one sees.
func Measure(ctx context.Context, o Options, r Result) (_ Result, err error) {
	r.Quality, r.Checks, r.Content = journal.CheckUnmeasured, nil, ""
	checks := o.Task.Intent.Verification
	if o.Task.Writes() || len(checks) > 0 {
		r.Content, err = o.Runner.Sources(ctx, r.Stage)
	}
	if err != nil || len(checks) == 0 {
		return r, err
	}
	b := &bench{Options: o, of: r.Stage, content: r.Content}
	defer func() { err = errors.Join(err, b.discard(ctx)) }()
	quality := journal.CheckPassed
	for _, c := range checks {
		check, err := b.run(ctx, c)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return r, err
		}
		if r.Checks = append(r.Checks, check); check.Verdict != journal.CheckPassed && quality != journal.CheckFailed {
			quality = check.Verdict
		}
	}
	r.Quality = quality
	return r, nil
}

// bench is where one result's checks run.
type bench struct {
	Options
	of, content string // the stage, or "" for the workspace, and its sources
	copy        string
}

func (b *bench) run(ctx context.Context, c plan.Check) (Check, error) {
	unmeasured := func(why any) (Check, error) {
		return Check{ID: c.Check, Verdict: journal.CheckUnmeasured, Reason: fmt.Sprint(why)}, nil
	}
	project, err := verify.Open(b.Runner) // the plan had consent for the catalog with this digest
	if err != nil {
		return unmeasured(err)
	} else if project.Digest != b.Task.Catalog {
		return unmeasured("the project's checks have changed since the plan was made; restore them, or dispatch it anew")
	}
	if same, err := b.prepare(ctx); err != nil {
		return Check{}, err
	} else if !same {
		return unmeasured("the files changed while the work was being judged")
	}
	o := verify.Options{IDs: []string{c.Check}, Session: b.Session, Stage: b.copy}
	if c.Timeout != "" {
		if o.Timeout, err = recipe.ParseTimeout(c.Timeout); err != nil {
			return unmeasured(err)
		}
	}
	summary, err := project.Run(ctx, o)
	if err != nil {
		return unmeasured(err)
	}
	ran := summary.Checks[0]
	check := Check{ID: ran.ID, Verdict: ran.Verdict, Reason: ran.Reason, Receipt: ran.Receipt, DurationMS: ran.DurationMS}
	if ran.Verdict != journal.CheckPassed {
		check.Output = strings.ToValidUTF8(ran.Output[max(0, len(ran.Output)-keptOutput):], "")
	}
	if runner.IsUnrecorded(ran.Err) {
		return check, ran.Err
	}
	return check, nil
}

// prepare reports whether there is now a copy with the content.
func (b *bench) prepare(ctx context.Context) (bool, error) {
	if b.copy != "" {
		if now, err := b.Runner.Sources(ctx, b.copy); err == nil && now == b.content {
			return true, nil
		}
	}
	err := b.discard(ctx)
	if err == nil {
		b.copy, err = b.Copy(ctx, b.of)
	}
	if err != nil {
		return false, err
	}
	now, err := b.Runner.Sources(ctx, b.copy)
	return now == b.content, err
}

func (b *bench) discard(ctx context.Context) error {
	id := b.copy
	if b.copy = ""; id == "" {
		return nil
	}
	return b.Runner.DiscardStage(context.WithoutCancel(ctx), id)
}
