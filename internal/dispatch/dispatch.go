// Package dispatch coordinates a team of workers, from a resolved plan to a commit.
//
//	report, err := dispatch.Start(ctx, dispatch.Options{Runner: r}, dispatch.Request{Plan: resolved})
//
// Resume takes the same path as Start, and finds each finished part in the handoff's record, so nothing is done twice.
// The coordinator confines nobody itself: a worker's Runner does.
package dispatch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"cordon/internal/agent"
	"cordon/internal/dispatch/plan"
	"cordon/internal/handoff"
	"cordon/internal/reason"
	"cordon/internal/tools"
	"cordon/runner"
)

// Landing is how far the work goes. The zero value keeps it in stages.
type Landing string

// The others.
const (
	Apply  Landing = "apply"
	Commit Landing = "commit"
)

// Options are what a coordinator works with. Only Runner and Notify are required.
type Options struct {
	Runner *runner.Runner
	At     func(root string) *runner.Runner // for a worktree; the caller closes what it returns
	User   tools.User                       // is asked one question at a time
	Notify func(string)
	Emit   func(worker string, e agent.Event) // called from many goroutines
	Budget Budget
}

// Budget limits each worker further. A limit lasts through resumptions, until another is given.
type Budget struct {
	Turns  int64 `json:"turns,omitempty"`
	Tokens int64 `json:"tokens,omitempty"`
}

// Request is a new dispatch.
type Request struct {
	Plan   *plan.Resolved
	Land   Landing
	Limits handoff.Limits
	Caller Caller
}

// Caller is the agent that asks for a dispatch. The zero value is the user.
type Caller struct {
	Session string     `json:"session,omitempty"` // its dispatches share their limits
	Mode    tools.Mode `json:"mode,omitempty"`
	Stage   string     `json:"stage,omitempty"` // stands in for the workspace
}

// Resumption is what the user adds to a dispatch that goes on.
type Resumption struct {
	Land   Landing // if set, instead of the earlier one
	Accept bool    // their word on the hold that was last reported, and on no other
}

type coordinator struct {
	Options
	plan    *plan.Resolved
	record  *handoff.Record
	id      string
	session string
	offered string // the key of the hold that the user has just accepted

	mu    sync.Mutex
	state state
}

// Start records a dispatch and runs it. With an error there is none. Otherwise the Report says how far it came.
func Start(ctx context.Context, o Options, q Request) (*Report, error) {
	if err := q.Check(o.Runner); err != nil {
		return nil, err
	}
	record, err := handoff.Create(ctx, o.Runner, q.Spec())
	if err != nil {
		return nil, err
	}
	return coordinate(ctx, o, record, Resumption{})
}

// Resume carries on the dispatch whose id starts with prefix, or the newest.
func Resume(ctx context.Context, o Options, prefix string, how Resumption) (*Report, error) {
	record, err := handoff.Open(ctx, o.Runner, prefix)
	if err != nil {
		return nil, err
	}
	return coordinate(ctx, o, record, how)
}

func coordinate(ctx context.Context, o Options, record *handoff.Record, how Resumption) (_ *Report, err error) {
	defer record.Close()
	info := record.Info()
	c := &coordinator{Options: o, record: record, id: info.ID, session: info.Session}
	if c.state, err = stateOf(info); err != nil {
		return nil, err
	}
	c.plan, c.User = c.state.Plan, oneAtATime(o.User)
	c.state.Budget = Budget{cmp.Or(o.Budget.Turns, c.state.Budget.Turns), cmp.Or(o.Budget.Tokens, c.state.Budget.Tokens)}
	if how.Accept {
		c.offered = c.state.Hold
	}
	if how.Land != "" && how.Land != c.state.Land && c.state.Commit == "" { // after a commit there is nothing left to choose
		if err := (Request{Plan: c.plan, Land: how.Land, Caller: c.state.Caller}).Check(o.Runner); err != nil {
			return nil, err
		}
		c.state.Land = how.Land
	} else if c.state.Status == Succeeded && c.state.Evidence != "" {
		return report(info, c.state, Stages(ctx, o.Runner)), nil
	}
	c.Notify(fmt.Sprintf("dispatch %s: %s", c.id, c.plan.Mode))
	if err = c.update((*state).reopen); err == nil {
		err = c.run(ctx)
	}
	c.sweep(ctx)
	c.end(ctx, err)
	return report(record.Info(), c.state, Stages(ctx, o.Runner)), nil
}

func (c *coordinator) run(ctx context.Context) error {
	// No worker outlives its coordinator.
	if err := c.record.Reconcile(func(name string) bool { return c.worker(name).Done }); err != nil {
		return err
	}
	var jobs []job
	for _, t := range c.plan.Tasks {
		jobs = append(jobs, job{Task: t, name: t.ID})
	}
	if err := c.reserve(ctx, jobs...); err != nil {
		return err
	}
	err := c.gated(func() error {
		target, err := c.record.Prepare(ctx, c.At)
		if err == nil {
			c.Runner = target
		}
		return err
	})
	if err != nil {
		return err
	}
	work, err := c.runMode(ctx, jobs)
	if err != nil || c.state.Land == "" {
		return err
	}
	return c.land(ctx, work)
}

// end saves how the run ended, and bundles its records.
func (c *coordinator) end(ctx context.Context, err error) {
	ending := Ending{Status: Succeeded}
	if stopped, is := errors.AsType[*stop](err); is {
		ending.Status, ending.Hold = stopped.status, stopped.key
	} else if err != nil {
		ending.Status = Interrupted
	}
	if err != nil && ctx.Err() != nil {
		ending, err = Ending{Status: Interrupted}, context.Cause(ctx)
	}
	if err != nil {
		ending.Reason, ending.Error = reason.Of(err), err.Error()
	}
	// The verdict is saved first, since a bundle takes a while.
	saveErr := c.update(func(s *state) { s.Ending = ending })
	if ending.Status != Interrupted {
		if id, err := c.bundle(ctx, ending.Status); err != nil {
			c.Notify("there is no evidence bundle: " + err.Error())
		} else {
			saveErr = c.update(func(s *state) { s.Evidence = id })
		}
	}
	if saveErr != nil {
		c.Notify("the dispatch's ending could not be saved: " + saveErr.Error())
	}
}
