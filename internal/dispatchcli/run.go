package dispatchcli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/agent"
	"cordon/internal/agentcli"
	"cordon/internal/agentrun"
	"cordon/internal/cli"
	"cordon/internal/dispatch"
	"cordon/internal/dispatch/plan"
	"cordon/internal/handoff"
	"cordon/internal/reason"
	"cordon/internal/termtext"
	"cordon/internal/tools"
	"cordon/policy"
	"cordon/runner"
)

// running has the flags that run and resume share.
type running struct {
	app           *cli.App
	flags         policy.Flags
	apply, commit bool
	asJSON        *bool
}

func (o *running) add(cmd *cobra.Command) {
	f := cmd.Flags()
	f.BoolVar(&o.apply, "apply", false, "apply the result, if all of the work succeeds")
	f.BoolVar(&o.commit, "commit", false, "apply it, and commit the files that it changes")
	f.Int64Var(&o.flags.MaxTurns, "max-turns", 0, "stop each worker after `N` replies of its model")
	f.Int64Var(&o.flags.MaxTokens, "max-tokens", 0, "stop each worker after `N` tokens")
	o.asJSON = cli.JSONFlag(cmd)
	o.app.AddBoxFlags(cmd, &o.flags)
	f.Lookup("timeout").Usage = "end each step after `DURATION`, such as 30s or 2h"
}

func (o *running) check(cmd *cobra.Command) error {
	for _, name := range []string{"max-turns", "max-tokens", "max-workers", "max-concurrent", "compete", "max-cycles"} {
		if f := cmd.Flags().Lookup(name); f != nil && f.Changed && strings.ContainsAny(f.Value.String()[:1], "0-") {
			return cli.Usage(cmd, "--%s must be more than zero", name)
		}
	}
	return cli.CheckBoxFlags(cmd, o.flags)
}

func (o *running) landing() dispatch.Landing {
	if o.commit {
		return dispatch.Commit
	} else if o.apply {
		return dispatch.Apply
	}
	return ""
}

func runCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{
		Use: "run [flags] (PLAN.toml | -p TASK...)", Short: "Start a dispatch", Args: cli.Arguments(0, 1),
		Long: `Start a dispatch, from a plan's file or from flags. Progress goes to stderr, and the report to stdout.
The exit status is 0 if it succeeded, 3 if it is held for you, and 1 otherwise.`,
		Example: `  cordon dispatch run --compete 3 --check go-test --review --commit -p 'Fix the parser'
  cordon dispatch run --agent scout -p 'Where is input validated?' -p 'Who calls Parse?'
  cordon dispatch run --pipeline planner,implementer,qa --write src -p 'Add a --quiet flag'
  cordon dispatch run --dry-run plan.toml`,
	}
	o, asked := running{app: app}, planFlags{}
	var limits handoff.Limits
	var dryRun bool
	asked.add(cmd)
	o.add(cmd)
	f := cmd.Flags()
	f.IntVar(&limits.Total, "max-workers", 0, "start at most `N` workers in all")
	f.IntVar(&limits.Concurrent, "max-concurrent", 0, "run at most `N` workers at once")
	f.BoolVar(&dryRun, "dry-run", false, "check and show the plan, and start nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := o.check(cmd); err != nil {
			return err
		} else if err := asked.check(cmd, args); err != nil {
			return err
		}
		p, err := asked.plan(app, args)
		if err != nil {
			return refused(app, *o.asJSON, err)
		}
		return o.coordinate(cmd, func(ctx context.Context, with dispatch.Options) (*dispatch.Report, error) {
			q, err := o.request(with.Runner, p, limits)
			if err != nil {
				return nil, err
			} else if !dryRun {
				return dispatch.Start(ctx, with, q)
			} else if err := handoff.Check(ctx, with.Runner, q.Spec()); err != nil {
				return nil, err
			} else if *o.asJSON {
				return nil, app.JSON(q.Plan)
			}
			_, err = fmt.Fprint(app.Stdout, q.Text())
			return nil, err
		})
	}
	return cmd
}

func (o *running) request(r *runner.Runner, p plan.Plan, limits handoff.Limits) (dispatch.Request, error) {
	q := dispatch.Request{Land: o.landing(), Limits: limits}
	env, err := plan.EnvOf(r, true)
	if err != nil {
		return q, err
	}
	noteIgnored(o.app, env.Recipes)
	if q.Plan, err = p.Resolve(env); err != nil {
		return q, err
	}
	if most := env.Policy.Dispatch; int64(limits.Total) > most.MaxWorkers || int64(limits.Concurrent) > most.MaxConcurrent {
		o.app.Notify(fmt.Sprintf("a flag only lowers the limits: dispatch.max_workers is %d, and dispatch.max_concurrent %d", most.MaxWorkers, most.MaxConcurrent))
	}
	return q, q.Check(r)
}

func resumeCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{
		Use: "resume [flags] [ID]", Short: "Carry on a dispatch that was interrupted or held; by default the newest", Args: cli.Arguments(0, 1),
		Example: "  cordon dispatch resume\n  cordon dispatch resume --accept\n  cordon dispatch resume --commit",
	}
	o := running{app: app}
	o.add(cmd)
	accept := cmd.Flags().Bool("accept", false, "give your word on the hold that was last reported")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := o.check(cmd); err != nil {
			return err
		}
		return o.coordinate(cmd, func(ctx context.Context, with dispatch.Options) (*dispatch.Report, error) {
			return dispatch.Resume(ctx, with, first(args), dispatch.Resumption{Land: o.landing(), Accept: *accept})
		})
	}
	return cmd
}

// coordinate gives do the terminal and its Runners, and turns its report into output and a status.
func (o *running) coordinate(cmd *cobra.Command, do func(context.Context, dispatch.Options) (*dispatch.Report, error)) error {
	app := o.app
	config := runner.Config{Flags: o.flags, Confirm: func(question string) bool { return app.Confirm(question, "") }}
	runners := []*runner.Runner{app.Runner(config)}
	defer func() {
		for _, r := range runners {
			_ = r.Close() // every record is on disk
		}
	}()
	with := dispatch.Options{
		Runner: runners[0], User: user(app), Notify: app.Notify, Budget: dispatch.Budget{Turns: o.flags.MaxTurns, Tokens: o.flags.MaxTokens},
		At: func(root string) *runner.Runner {
			config.Dir, config.Workspace = root, root
			runners = append(runners, app.Runner(config))
			return runners[len(runners)-1]
		},
		Emit: func(worker string, e agent.Event) {
			switch e.Type {
			case agent.ToolCall:
				app.Meter.Update(termtext.Line(worker+": "+agentrun.Brief(e.Tool+" "+e.Arguments)), 0, 0)
			case agent.Retry:
				app.Notify(worker + ": " + e.Text)
			default:
			}
		},
	}
	var r *dispatch.Report
	err := cli.Interruptible(cmd.Context(), func(ctx context.Context) (err error) {
		r, err = do(ctx, with)
		return err
	})
	if r == nil {
		return refused(app, *o.asJSON, err)
	} else if err := printReport(app, r, *o.asJSON); err != nil {
		return err
	}
	switch text := advice(r); {
	case r.Status == dispatch.Held:
		return cli.Exit{Status: cli.StatusReview, Err: errors.New(text)}
	case r.Status != dispatch.Succeeded:
		return errors.New(text)
	case text != "":
		app.Notify(text)
	}
	return nil
}

func user(app *cli.App) tools.User {
	if app.Host == nil {
		return agentcli.User(app)
	}
	return tools.User{Approve: func(_ context.Context, a tools.Approval) (bool, error) {
		return app.Confirm(a.Summary+"\n"+a.Detail+"\n"+a.Reason, ""), nil
	}}
}

// advice says why a dispatch stopped, and what to do next.
func advice(r *dispatch.Report) string {
	var lines []string
	if r.Error != "" {
		lines = append(lines, r.Error)
	}
	resume, stage := "`cordon dispatch resume "+r.ID, "`cordon stage diff ID`"
	if len(r.Stages) == 1 {
		stage = "`cordon stage diff " + r.Stages[0] + "`"
	}
	switch {
	case r.Status == dispatch.Interrupted:
		lines = append(lines, "finished work is kept; carry on with "+resume+"`")
	case r.Mendable:
		lines = append(lines, "mend what cut a worker or a check short, or raise its limit, and carry on with "+resume+"`")
	case len(r.Undone) > 0:
		lines = append(lines, "its changes have been undone; take them again with `cordon stage apply "+r.Final.Stage+"`")
	case r.Reason == handoff.Drifted: // its error says what to do
	case r.Hold != "":
		lines = append(lines, "review the work with "+stage+", and take it as it is with "+resume+" --accept`")
	case r.Reason == dispatch.NothingToLand || len(r.Stages) == 0 || len(r.Applied) > 0:
	case r.Status == dispatch.Succeeded:
		lines = append(lines, "review the work with "+stage+", and take it with "+resume+" --apply`, or --commit")
	default:
		lines = append(lines, "review the work with "+stage+", and take what you want with `cordon stage apply ID`")
	}
	return strings.Join(lines, "\n")
}

// refused gives a program the reason code too.
func refused(app *cli.App, asJSON bool, err error) error {
	if err != nil && asJSON {
		_ = app.JSON(dispatch.Ending{Status: "refused", Reason: reason.Of(err), Error: err.Error()}) // stderr has it too
	}
	return err
}
