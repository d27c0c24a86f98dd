package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"cordon/internal/dispatch/plan"
	"cordon/internal/dispatch/worker"
	"cordon/internal/handoff"
	"cordon/internal/termtext"
	"cordon/runner"
)

// Check says why the request cannot start. It gives each task its model, and calls no provider.
func (q Request) Check(r *runner.Runner) error {
	s, err := r.Setting()
	if err != nil {
		return err
	} else if q.Land != "" && !slices.ContainsFunc(q.Plan.Tasks, plan.Task.Writes) {
		return NothingToLand.Errorf("no task writes, so there is nothing to %s; leave that out, or choose a writer", q.Land)
	} else if q.Land != "" && q.Caller.Stage != "" {
		return NothingToLand.Errorf("the caller works in a stage, so only the user can %s the results; leave that out", q.Land)
	} else if q.Land == Commit {
		if is, err := inRepository(r); !is {
			return cmp.Or(err, NothingToLand.Errorf("the workspace is not the top of a Git repository, so nothing can be committed; apply instead"))
		}
	}
	if n, most := needed(q.Plan), int(s.Policy.Dispatch.MaxWorkers); n > min(most, cmp.Or(q.Limits.Total, most)) {
		return handoff.WorkersSpent.Errorf("the plan needs %d workers, with any reviews and ballots, which is more than --max-workers or dispatch.max_workers allows; ask for fewer, or raise that", n)
	}
	for _, t := range tasksOf(q.Plan) {
		// A resumed worker must not move to another model because the configuration has.
		if t.Model = cmp.Or(t.Model, s.Policy.Agent.Model); t.Model == "" {
			return NoModel.Errorf("%s has no model; name one with --model or in the plan, or set agent.model", t.ID)
		} else if _, err := worker.Mode(s.Policy, *t, q.Caller.Mode); err != nil {
			return err
		}
	}
	_, err = r.Confine(runner.Confinement{})
	return err
}

// needed is how many workers the plan takes if all goes well. Past the limit it would pay for its tasks, and then fail for good.
func needed(p *plan.Resolved) int {
	n := len(p.Tasks)
	switch {
	case p.Mode == plan.Council:
		return 2 * n
	case p.Review == nil:
		return n
	case p.Mode == plan.Pipeline || p.Mode == plan.Compete:
		return n + 1
	}
	for _, t := range p.Tasks {
		if t.Writes() {
			n++
		}
	}
	return n
}

// Spec is what the handoff records of the request.
func (q Request) Spec() handoff.Spec {
	t := q.Plan.Target
	return handoff.Spec{
		Target:    handoff.Target{Kind: handoff.Kind(t.Kind), Branch: t.Branch, Path: t.Path},
		Documents: slices.DeleteFunc([]string{q.Plan.SpecDocument, q.Plan.PlanDocument}, func(name string) bool { return name == "" }),
		Limits:    q.Limits, Pool: q.Caller.Session, Stage: q.Caller.Stage,
		State: state{Version: version, Plan: q.Plan, Land: q.Land, Caller: q.Caller},
	}
}

func tasksOf(p *plan.Resolved) (tasks []*plan.Task) {
	for i := range p.Tasks {
		tasks = append(tasks, &p.Tasks[i])
	}
	if p.Review != nil {
		tasks = append(tasks, &p.Review.Reviewer)
	}
	return tasks
}

// Text says all that the request would let its workers do.
func (q Request) Text() string {
	var text strings.Builder
	row := func(indent, name, value string) {
		if value != "" {
			fmt.Fprintf(&text, "%s%-9s %s\n", indent, name, termtext.Line(value))
		}
	}
	row("", "mode", string(q.Plan.Mode))
	row("", "target", strings.TrimSpace(strings.Join([]string{q.Plan.Target.Kind, q.Plan.Target.Branch, q.Plan.Target.Path}, " ")))
	row("", "spec", q.Plan.SpecDocument)
	row("", "plan", q.Plan.PlanDocument)
	for _, t := range tasksOf(q.Plan) {
		var checks []string
		for _, check := range t.Intent.Verification {
			checks = append(checks, check.Check)
		}
		fmt.Fprintf(&text, "%s: %s on %s\n", t.ID, t.Recipe.ID, termtext.Line(t.Model))
		row("  ", "task", t.Text)
		row("  ", "briefing", t.Briefing)
		row("  ", "reads", cmp.Or(strings.Join(t.Intent.ReadRoots, ", "), "."))
		row("  ", "writes", cmp.Or(strings.Join(t.Intent.WriteRoots, ", "), "nothing"))
		row("  ", "outputs", strings.Join(t.Intent.ExpectedOutputs, ", "))
		row("  ", "checks", strings.Join(checks, ", "))
	}
	row("", "then", cmp.Or(string(q.Land), "keep the results in stages"))
	return text.String()
}
