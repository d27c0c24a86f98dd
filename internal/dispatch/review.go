package dispatch

import (
	"context"
	"fmt"
	"path"
	"slices"

	"cordon/internal/dispatch/contract"
	"cordon/internal/dispatch/worker"
	"cordon/internal/journal"
	"cordon/internal/stagediff"
	"cordon/runner"
)

// shownDiff is how many bytes of a change a reviewer is given. It can read the rest.
const shownDiff = 64 << 10

const revision = "\n\nYour workspace has a first version of this work, and your context a review of it. " +
	"Mend what the review finds. Write the commit message for the whole change."

// review takes a build through the gate, if the plan has one. It returns the latest version that passed its checks.
// writers are a pipeline's, whose work the build holds.
func (c *coordinator) review(ctx context.Context, b build, asked string, writers ...build) (build, error) {
	gate := c.plan.Review
	if gate == nil {
		return b, nil
	}
	for cycle := 1; ; cycle++ {
		reviewer, err := c.judge(ctx, b, asked, fmt.Sprintf("%s/review-%d", b.task.ID, cycle))
		if err != nil {
			return b, err
		}
		verdict := reviewer.Report.Verdict
		if err := c.decide(ctx, "", b.Stage, journal.Decision{Gate: "review", Verdict: string(verdict), Worker: b.Name, Sources: b.Content}); err != nil {
			return b, err
		}
		switch {
		case verdict == contract.Pass:
			return b, nil
		case verdict != contract.Revise:
			return b, failure(Rejected.Errorf("the reviewer rejected the work of %s", b.Name))
		case cycle == gate.MaxCycles:
			return b, c.hold(ctx, "review", b.Worker, OutOfCycles.Errorf("the reviewer still wants changes to the work of %s, and that was its last cycle", b.Name))
		}
		j := job{Task: faulted(reviewer.Report.Findings, writers, b).task, name: fmt.Sprintf("%s/revise-%d", b.task.ID, cycle), from: b.Worker, context: []worker.Material{b.Material(), reviewer.Material()}}
		j.Text += revision
		revised, err := c.alone(ctx, j)
		if err != nil {
			return b, err
		} else if !revised.passes() {
			return b, revised.failure()
		}
		report := *revised.Report
		if report.CommitMessage == "" || j.ID != b.task.ID { // an earlier writer has its own
			report.CommitMessage = b.Report.CommitMessage
		}
		b.Worker, b.Report = revised, &report
	}
}

// faulted is the first writer to have changed a file that a finding names, or else the last.
func faulted(findings []contract.Finding, writers []build, last build) build {
	for _, w := range writers {
		for _, f := range findings {
			if slices.ContainsFunc(w.Changes, func(c worker.Change) bool { return c.Path == path.Clean(f.Path) }) {
				return w
			}
		}
	}
	return last
}

// judge returns the reviewer of that name, with its verdict on the build.
func (c *coordinator) judge(ctx context.Context, b build, asked, name string) (Worker, error) {
	j := job{Task: c.plan.Review.Reviewer, name: name, from: b.Worker}
	if !c.worker(name).Done {
		reader, err := c.Runner.Confine(runner.Confinement{Read: j.Intent.ReadRoots})
		if err != nil {
			return Worker{}, err
		}
		diff, err := stagediff.Review(ctx, reader, b.Stage, shownDiff)
		if err != nil {
			return Worker{}, err
		}
		j.context = []worker.Material{{Label: "the task", Text: asked}, b.Material(), {Label: "the change", Text: diff}}
	}
	w, err := c.alone(ctx, j)
	if err == nil && !w.OK() {
		err = w.failure()
	}
	return w, err
}
