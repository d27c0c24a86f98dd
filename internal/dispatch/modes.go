package dispatch

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"cordon/internal/dispatch/plan"
	"cordon/internal/dispatch/worker"
	"cordon/internal/journal"
)

// runMode returns the work that is fit to be applied.
func (c *coordinator) runMode(ctx context.Context, jobs []job) ([]build, error) {
	switch c.plan.Mode {
	case plan.Pipeline:
		return c.pipeline(ctx, jobs)
	case plan.Compete:
		return c.compete(ctx, jobs)
	case plan.Council:
		return nil, c.council(ctx, jobs)
	default:
		return c.batch(ctx, jobs)
	}
}

// batch runs tasks that are independent, so one's failure stops no other.
func (c *coordinator) batch(ctx context.Context, jobs []job) ([]build, error) {
	width := len(jobs)
	if c.plan.Mode == plan.Sequential {
		width = 1
	}
	var workers []Worker
	for some := range slices.Chunk(jobs, width) {
		done, err := c.together(ctx, some)
		if workers = append(workers, done...); err != nil {
			return nil, err
		}
	}
	var builds []build
	var failed, held error
	for i, w := range workers {
		if !w.passes() {
			failed = cmp.Or(failed, w.failure())
		} else if jobs[i].Writes() && len(w.Changes) > 0 {
			b, err := c.review(ctx, build{w, jobs[i].Task}, jobs[i].Text)
			builds, held = append(builds, b), cmp.Or(held, err)
		}
	}
	if err := c.offer(builds...); err != nil {
		return nil, err
	}
	return builds, cmp.Or(failed, held, c.conflicts(ctx, builds))
}

// pipeline gives each step the earlier results, and the files as the last writer left them.
func (c *coordinator) pipeline(ctx context.Context, jobs []job) ([]build, error) {
	var last build
	var writers []build
	var earlier []worker.Material
	var asked []string
	for _, j := range jobs {
		j.from, j.context = last.Worker, earlier
		w, err := c.finish(ctx, j)
		if err != nil {
			return nil, err
		} else if !w.passes() {
			return nil, w.failure()
		}
		if earlier = append(earlier, w.Material()); j.Writes() {
			last = build{w, j.Task}
			writers, asked = append(writers, last), append(asked, j.Text)
		}
	}
	if len(last.Changes) == 0 {
		return nil, nil
	}
	last, err := c.review(ctx, last, strings.Join(asked, "\n\n"), writers...)
	return []build{last}, cmp.Or(c.offer(last), err)
}

// offer names the stages that hold the result.
func (c *coordinator) offer(builds ...build) error {
	return c.update(func(s *state) {
		s.Stages = nil
		for _, b := range builds {
			s.Stages = append(s.Stages, b.Stage)
		}
	})
}

// council has each member answer alone, and then vote.
func (c *coordinator) council(ctx context.Context, jobs []job) error {
	members, err := c.together(ctx, jobs)
	if err != nil {
		return err
	}
	var labels []string
	var answers []worker.Material
	for _, w := range members {
		if w.OK() {
			labels, answers = append(labels, w.Name), append(answers, w.Material())
		}
	}
	if len(labels) < 2 {
		return failure(NoWinner.Errorf("a vote needs two answers, and the council has %d", len(labels)))
	}
	var ballots []job
	for _, j := range jobs {
		if own := slices.Index(labels, j.name); own >= 0 {
			choices := slices.Clone(labels)
			if len(choices) > 2 { // two could only ever tie
				choices = slices.Delete(choices, own, own+1)
			}
			ballots = append(ballots, job{Task: j.Ballot(choices), name: j.name + "/ballot", context: answers})
		}
	}
	voters, err := c.together(ctx, ballots)
	if err != nil {
		return err
	}
	votes := map[string]int{}
	for _, w := range voters {
		if w.OK() {
			votes[w.Report.Choice]++
		}
	}
	slices.SortStableFunc(labels, func(a, b string) int { return votes[b] - votes[a] })
	if votes[labels[0]] == votes[labels[1]] {
		if i := slices.IndexFunc(voters, func(w Worker) bool { return w.Execution != worker.Succeeded }); i >= 0 {
			return voters[i].failure() // its vote may yet decide
		}
		tie := &stop{error: Tied.Errorf("no answer has more votes than every other; read them, and choose"), status: Held}
		return cmp.Or(c.decide(ctx, "", "", journal.Decision{Gate: "council", Verdict: "tie"}), error(tie))
	}
	return c.crown(ctx, "council", c.worker(labels[0]))
}

func (c *coordinator) crown(ctx context.Context, gate string, w Worker) error {
	if err := c.update(func(s *state) { s.Winner = w.Name }); err != nil {
		return err
	}
	return c.decide(ctx, "", w.Stage, journal.Decision{Gate: gate, Verdict: "winner", Worker: w.Name, Sources: w.Content})
}
