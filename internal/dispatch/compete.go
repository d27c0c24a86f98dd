package dispatch

import (
	"cmp"
	"context"
	"errors"
	"math"
	"path"
	"slices"
	"strings"

	"cordon/internal/capture"
	"cordon/internal/dispatch/plan"
	"cordon/internal/filetree"
	"cordon/internal/journal"
	"cordon/internal/stage"
	"cordon/internal/stagediff"
	"cordon/internal/termtext"
	"cordon/internal/verify"
)

// supportNames match, in lower case, a part of the path of a test or of what says how tests run.
const supportNames = `test tests testdata testing spec specs __tests__ __mocks__ __snapshots__ fixtures e2e
	test_* test.* tests.* *_test.* *_tests.* *.test.* *.spec.* *_spec.* *.snap *.golden
	conftest.py sitecustomize.py pytest.ini tox.ini noxfile.py setup.cfg pyproject.toml .coveragerc mypy.ini ruff.toml
	makefile gnumakefile *.mk justfile cmakelists.txt *.cmake cmakepresets.json go.mod go.work .golangci.*
	package.json .npmrc tsconfig*.json *.config.* .mocharc* .eslintrc* cargo.toml build.rs .cargo pom.xml build.gradle*`

// compete lets the checks choose among candidates.
func (c *coordinator) compete(ctx context.Context, jobs []job) ([]build, error) {
	candidates, err := c.together(ctx, jobs)
	if err != nil {
		return nil, err
	}
	supports, err := c.support(jobs[0].Task)
	if err == nil && c.state.Winner == "" {
		err = c.choose(ctx, jobs, candidates, supports)
	}
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(jobs, func(j job) bool { return j.name == c.state.Winner })
	winner := build{c.worker(c.state.Winner), jobs[i].Task}
	if err := c.crown(ctx, "compete", winner.Worker); err != nil {
		return nil, err
	}
	winner, err = c.review(ctx, winner, winner.task.Text)
	if err := cmp.Or(c.offer(winner), err); err != nil {
		return nil, err
	}
	leans, err := c.leans(ctx, winner, supports)
	if err == nil && len(leans) > 0 {
		err = c.hold(ctx, "compete", winner.Worker, Weakened.Errorf("%s passes the checks only with its own changes to %s; see that those weaken nothing", winner.Name, termtext.List(leans)))
	}
	return []build{winner}, err
}

// choose takes, of the candidates that pass, first those that lean on no change to the tests, then the smallest change, then the earliest.
func (c *coordinator) choose(ctx context.Context, jobs []job, candidates []Worker, supports func(string) bool) error {
	idle, err := c.Runner.Sources(ctx, c.state.Caller.Stage) // a candidate's changes include those of a staged caller
	if err != nil {
		return err
	}
	var winner string
	var best []int64
	for i, w := range candidates {
		if !w.passes() || len(w.Changes) == 0 || w.Content == idle {
			continue
		}
		leans, err := c.leans(ctx, build{w, jobs[i].Task}, supports)
		if err != nil {
			return err
		}
		size, err := c.size(ctx, w, supports)
		if err != nil {
			return err
		}
		if rank := []int64{int64(min(len(leans), 1)), size}; winner == "" || slices.Compare(rank, best) < 0 {
			winner, best = w.Name, rank
		}
	}
	if winner == "" {
		return cmp.Or(c.decide(ctx, "", "", journal.Decision{Gate: "compete", Verdict: "none"}),
			failure(NoWinner.Errorf("no candidate made a change that passes the checks, so nothing is applied")))
	}
	c.Notify(winner + " wins")
	return c.update(func(s *state) { s.Winner = winner })
}

// support returns the test for a path that the task's checks rest on, as opposed to one that they judge.
func (c *coordinator) support(t plan.Task) (func(string) bool, error) {
	project, err := verify.Open(c.Runner)
	if err != nil {
		return nil, err
	}
	var named []string
	for _, check := range project.Checks {
		if slices.ContainsFunc(t.Intent.Verification, func(wanted plan.Check) bool { return wanted.Check == check.ID }) {
			named = append(named, check.Reference, check.Baseline)
			for _, word := range check.Command {
				named = append(named, path.Join(check.Dir, word))
			}
		}
	}
	patterns := strings.Fields(supportNames)
	return func(name string) bool {
		for part := range strings.SplitSeq(strings.ToLower(name), "/") {
			if slices.ContainsFunc(patterns, func(pattern string) bool { return filetree.Matches(pattern, part) }) {
				return true
			}
		}
		return slices.Contains(named, name)
	}, nil
}

// leans runs the checks on the build without its changes to what they rest on, or to what Git ignores. If they fail, it lists those.
func (c *coordinator) leans(ctx context.Context, b build, supports func(string) bool) (_ []string, err error) {
	w := c.worker(b.Name)
	if w.Leans != nil {
		return w.Leans, nil
	}
	w.Leans = []string{}
	for _, change := range w.Changes {
		if supports(change.Path) {
			w.Leans = append(w.Leans, change.Path)
		}
	}
	if w.Ignored > 0 {
		w.Leans = append(w.Leans, "files that Git ignores")
	}
	if len(w.Leans) > 0 {
		c.Notify(w.Name + ": checking it without its changes to " + termtext.List(w.Leans))
		trial, err := c.recheck(ctx, b.task, []build{b}, supports)
		if trial.Stage != "" {
			err = errors.Join(err, c.Runner.DiscardStage(context.WithoutCancel(ctx), trial.Stage))
		}
		if err != nil {
			return nil, err
		} else if trial.Quality == journal.CheckPassed {
			w.Leans = []string{}
		}
	}
	return w.Leans, c.keep(w)
}

// size is that of a candidate's diff, tests aside, so that adding one costs nothing. A change to tests alone counts as the largest.
func (c *coordinator) size(ctx context.Context, w Worker, supports func(string) bool) (size int64, err error) {
	err = c.Runner.ReadStage(ctx, w.Stage, func(s *stage.Stage) error {
		changes := slices.DeleteFunc(s.Changes(), func(c filetree.Change) bool { return s.Ignored(c) || supports(c.Path) })
		if size = math.MaxInt64; len(changes) == 0 {
			return nil
		}
		counted := capture.New(0, 0)
		err := stagediff.Of(changes, s, 0).Text(counted, stagediff.Style{Lines: true})
		_, size = counted.Text()
		return err
	})
	return size, err
}
