package dispatchcli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cordon/internal/agent"
	"cordon/internal/cli"
	"cordon/internal/dispatch/plan"
	"cordon/internal/handoff"
)

// planFlags write the common plans.
type planFlags struct {
	plan.Plan
	tasks, steps, members, checks []string
	sequential, review            bool
	cycles                        int
	branch, worktree              string

	inline *pflag.FlagSet // those that a plan's file leaves no room for
}

func (o *planFlags) add(cmd *cobra.Command) {
	f := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.StringArrayVarP(&o.tasks, "prompt", "p", nil, "do this `TASK`, or with - the one on stdin; repeat it for tasks in parallel")
	f.StringVar(&o.Agent, "agent", "", "use the `RECIPE`, instead of implementer")
	f.BoolVar(&o.sequential, "sequential", false, "run the tasks one at a time")
	f.StringSliceVar(&o.steps, "pipeline", nil, "pass the task through these `RECIPES`, such as planner,implementer,qa")
	f.IntVar(&o.Candidates, "compete", 0, "have `N` candidates try, and the checks pick one")
	f.StringSliceVar(&o.members, "council", nil, "have these `MODELS` answer the task, and vote")
	f.StringArrayVar(&o.Intent.ReadRoots, "read", nil, "let workers read only this `PATH` from the workspace's top, and their write roots; repeatable")
	f.StringArrayVar(&o.Intent.WriteRoots, "write", nil, "let writers change only this `PATH` from the workspace's top; repeatable")
	f.StringArrayVar(&o.Intent.ExpectedOutputs, "output", nil, "expect this `PATH` to be written; repeatable")
	f.StringSliceVar(&o.checks, "check", nil, "judge the work by the verifier `ID`; repeatable")
	o.inline = f

	f = cmd.Flags()
	f.AddFlagSet(o.inline)
	f.StringVar(&o.Model, "model", "", "use the model `PROVIDER/NAME` where a task names none")
	f.BoolVar(&o.review, "review", false, "have a reviewer pass each change")
	f.IntVar(&o.cycles, "max-cycles", 0, "review, and hold the work after `N` reviews that ask for more; 2 by default")
	f.StringVar(&o.branch, "branch", "", "work on a new branch with this `NAME`")
	f.StringVar(&o.worktree, "worktree", "", "check that branch out in a new worktree at `DIR`")
	f.StringVar(&o.SpecDocument, "spec", "", "give each worker the approved spec in `FILE`, and hold if it changes")
	f.StringVar(&o.PlanDocument, "plan", "", "likewise for the approved plan in `FILE`")
}

func (o *planFlags) check(cmd *cobra.Command, args []string) error {
	var inline, modes []string
	o.inline.VisitAll(func(f *pflag.Flag) {
		if !f.Changed {
			return
		}
		if inline = append(inline, f.Name); slices.Contains([]string{"sequential", "pipeline", "compete", "council"}, f.Name) {
			modes = append(modes, f.Name)
		}
	})
	var empty string
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if list, is := f.Value.(pflag.SliceValue); f.Value.String() == "" || is && len(list.GetSlice()) == 0 {
			empty = f.Name
		}
	})
	switch {
	case empty != "":
		return cli.Usage(cmd, "--%s is empty", empty)
	case len(args) > 0 && len(inline) > 0:
		return cli.Usage(cmd, "--%s does not go with a plan's file, which %.80q would be; give one or the other", inline[0], args[0])
	case len(args) == 0 && len(o.tasks) == 0:
		return cli.Usage(cmd, "give a task with -p, or a plan's file")
	case len(modes) > 1:
		return cli.Usage(cmd, "give --%s or --%s, not both", modes[0], modes[1])
	case len(o.steps) > 0 && (len(o.tasks) > 1 || o.Agent != ""):
		return cli.Usage(cmd, "--pipeline takes one task and no --agent; write a plan's file to give each step its own")
	case o.worktree != "" && o.branch == "":
		return cli.Usage(cmd, "--worktree needs the name of its new branch, with --branch")
	}
	return nil
}

func (o *planFlags) plan(app *cli.App, args []string) (p plan.Plan, err error) {
	if len(args) > 0 {
		p, err = readPlan(args[0])
	} else {
		p, err = o.inlinePlan(app)
	}
	if err != nil {
		return p, err
	}
	p.Model, p.SpecDocument, p.PlanDocument = cmp.Or(o.Model, p.Model), cmp.Or(o.SpecDocument, p.SpecDocument), cmp.Or(o.PlanDocument, p.PlanDocument)
	if o.review || o.cycles > 0 {
		p.Review = cmp.Or(p.Review, &plan.Review{})
		p.Review.MaxCycles = cmp.Or(o.cycles, p.Review.MaxCycles)
	}
	if o.worktree != "" {
		p.Target = plan.Target{Kind: string(handoff.Worktree), Branch: o.branch, Path: o.worktree}
	} else if o.branch != "" {
		p.Target = plan.Target{Kind: string(handoff.Branch), Branch: o.branch}
	}
	return p, nil
}

func readPlan(name string) (plan.Plan, error) {
	file, err := os.Open(name)
	if err != nil {
		return plan.Plan{}, plan.Malformed.Errorf("read the plan: %w; name a TOML file, or give a task with -p", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, plan.MaxSize+1))
	if err != nil {
		return plan.Plan{}, fmt.Errorf("read the plan: %w", err)
	}
	return plan.ParseTOML(name, data)
}

func (o *planFlags) inlinePlan(app *cli.App) (p plan.Plan, err error) {
	p = o.Plan
	for _, task := range o.tasks {
		if task == "-" {
			if task, err = agent.ReadText(io.LimitReader(app.Stdin, plan.MaxSize)); err != nil {
				return p, fmt.Errorf("read the task from stdin: %w", err)
			}
		}
		p.Tasks = append(p.Tasks, plan.Item{Task: task})
	}
	for _, id := range o.checks {
		p.Intent.Verification = append(p.Intent.Verification, plan.Check{Check: strings.TrimSpace(id)})
	}
	switch {
	case o.sequential:
		p.Mode = plan.Sequential
	case o.Candidates > 0:
		p.Mode = plan.Compete
	case len(o.members) > 0:
		p.Mode = plan.Council
		for _, model := range o.members {
			p.Members = append(p.Members, plan.Member{Model: strings.TrimSpace(model)})
		}
	case len(o.steps) > 0:
		task := p.Tasks[0].Task
		p.Mode, p.Tasks = plan.Pipeline, nil
		for _, recipe := range o.steps {
			p.Tasks = append(p.Tasks, plan.Item{Task: task, Agent: strings.TrimSpace(recipe)})
		}
	}
	return p, nil
}
