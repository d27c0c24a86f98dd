package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"cordon/internal/agent"
	"cordon/internal/dispatch/contract"
	"cordon/internal/dispatch/plan"
	"cordon/internal/dispatch/worker"
	"cordon/internal/handoff"
	"cordon/internal/journal"
	"cordon/internal/reason"
	"cordon/internal/tools"
)

// job is a task with its place in the dispatch.
type job struct {
	plan.Task
	name    string // the same in each run
	from    Worker // whose stage it starts from, if it has one
	context []worker.Material
}

// build is a writer's work, with the task that it answers.
type build struct {
	Worker
	task plan.Task
}

// reserve counts the jobs against the limits, all or none, and lists them in their order.
func (c *coordinator) reserve(ctx context.Context, jobs ...job) error {
	var names []string
	var workers []Worker
	for _, j := range jobs {
		if w := c.worker(j.name); !w.Done {
			names, workers = append(names, j.name), append(workers, w)
		}
	}
	if len(names) == 0 {
		return nil
	} else if err := c.record.Reserve(ctx, names...); reason.Of(err) == handoff.WorkersSpent {
		return failure(err)
	} else if err != nil {
		return err
	}
	return c.keep(workers...)
}

// together runs the jobs as concurrently as the limits allow. One that stops leaves the others to finish.
func (c *coordinator) together(ctx context.Context, jobs []job) ([]Worker, error) {
	if err := c.reserve(ctx, jobs...); err != nil {
		return nil, err
	}
	workers, errs := make([]Worker, len(jobs)), make([]error, len(jobs))
	var running sync.WaitGroup
	for i, j := range jobs {
		running.Go(func() { workers[i], errs[i] = c.finish(ctx, j) })
	}
	running.Wait()
	return workers, cmp.Or(errs...)
}

func (c *coordinator) alone(ctx context.Context, j job) (Worker, error) {
	if err := c.reserve(ctx, j); err != nil {
		return Worker{}, err
	}
	return c.finish(ctx, j)
}

// finish returns a reserved job's final result, which an earlier run may have saved.
func (c *coordinator) finish(ctx context.Context, j job) (w Worker, err error) {
	if w = c.worker(j.name); !w.Done {
		if err := c.gated(func() error { return c.record.Started(ctx, j.name) }); err != nil {
			return w, err
		}
		w, err = c.work(ctx, j, w)
		if err = errors.Join(err, c.record.Finished(j.name)); err != nil {
			return w, fmt.Errorf("%s: %w", j.name, err)
		}
	}
	d := journal.Decision{
		Gate: "worker", Verdict: "pass", Worker: w.Name, Sources: w.Content,
		Execution: string(w.Execution), Conformance: string(w.Conformance), Quality: string(w.Quality),
	}
	if !w.passes() {
		d.Verdict = "fail"
	}
	return w, c.decide(ctx, "", w.Stage, d)
}

func (c *coordinator) work(ctx context.Context, j job, w Worker) (_ Worker, err error) {
	if w.Conversation == "" {
		w.Conversation, w.Basis = worker.NewConversation(), cmp.Or(j.from.Basis, c.record.Info().Basis)
		if w.Stage = cmp.Or(j.from.Stage, c.state.Caller.Stage); j.Writes() {
			w.Stage, err = c.Runner.ForkStage(ctx, w.Stage)
		}
		if err == nil {
			err = c.keep(w)
		}
		if err != nil {
			return w, err
		}
	}
	documents, err := c.documents(ctx)
	if err != nil {
		return w, err
	}
	c.Notify(fmt.Sprintf("%s: started as %s on %s", w.Name, j.Recipe.ID, j.Model))
	o := c.options(w.Name, j.Task, w.Stage)
	o.Conversation, o.Context = w.Conversation, slices.Concat(documents, j.context)
	result, err := worker.Run(ctx, o)
	if err != nil {
		return w, err
	}
	result.Stage = w.Stage
	w.Result, w.Done = result, true
	if err := c.keep(w); err != nil {
		return w, err
	}
	c.Notify(w.Name + ": " + w.facts())
	return w, nil
}

func (c *coordinator) options(name string, t plan.Task, stage string) worker.Options {
	lower := func(a, b int64) int64 { return min(cmp.Or(a, b), cmp.Or(b, a)) } // zero is no limit
	t.Recipe.MaxTurns, t.Recipe.MaxTokens = lower(t.Recipe.MaxTurns, c.state.Budget.Turns), lower(t.Recipe.MaxTokens, c.state.Budget.Tokens)
	o := worker.Options{
		Runner: c.Runner, Task: t, Stage: stage, Copy: c.copy, Session: c.session, MaxMode: c.state.Caller.Mode,
		Notify: func(notice string) { c.Notify(name + ": " + notice) },
		Emit: func(e agent.Event) {
			if c.Emit != nil {
				c.Emit(name, e)
			}
		},
	}
	if c.User.Approve != nil {
		o.User.Approve = func(ctx context.Context, a tools.Approval) (bool, error) {
			a.Summary = name + ": " + a.Summary
			return c.User.Approve(ctx, a)
		}
	}
	return o
}

// documents are the spec and the plan, as they were approved.
func (c *coordinator) documents(ctx context.Context) (materials []worker.Material, _ error) {
	for _, d := range [][2]string{{"the approved spec", c.plan.SpecDocument}, {"the approved plan", c.plan.PlanDocument}} {
		if d[1] == "" {
			continue
		}
		text, err := c.record.Document(ctx, d[1])
		if err != nil {
			return nil, err
		}
		materials = append(materials, worker.Material{Label: d[0], Text: string(text)})
	}
	return materials, nil
}

// passes also heeds the verdict of a tester or a reviewer.
func (w Worker) passes() bool {
	return w.OK() && (w.Report.Verdict == "" || w.Report.Verdict == contract.Pass)
}

func (w Worker) failure() error {
	return failure(WorkerFailed.Errorf("%s did not succeed: %s", w.Name, w.facts()))
}

func oneAtATime(user tools.User) tools.User {
	if user.Approve == nil {
		return tools.User{}
	}
	var turn sync.Mutex
	return tools.User{Approve: func(ctx context.Context, a tools.Approval) (bool, error) {
		turn.Lock()
		defer turn.Unlock()
		if err := ctx.Err(); err != nil {
			return false, err
		}
		return user.Approve(ctx, a)
	}}
}
