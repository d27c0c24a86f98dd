// Package approvalcli is `cordon approvals`. Only cordon-extra links it.
package approvalcli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/approvals"
	"cordon/internal/cli"
	"cordon/internal/reason"
	"cordon/runner"
)

// Complete gives cmd its help and its commands.
func Complete(app *cli.App, cmd *cobra.Command) {
	cmd.Long = cmd.Short + `.
Cordon performs none of them and asks no remote: every outcome is your own word.` + fieldsHelp()
	cmd.Example = `  set -- deploy service=fly project=shop environment=production artifact_id=v42 destination=fra
  id=$(cordon approvals grant "$@")
  cordon approvals prepare "$id" "$@" && ./deploy.sh && cordon approvals result "$id" succeeded "$@"`
	cmd.AddCommand(grant(app), prepare(app), cancel(app), revoke(app), list(app), show(app),
		report(app, "result", "Record how a prepared operation ended", approvals.Ledger.Result),
		report(app, "reconcile", "Settle an open outcome, with evidence of what happened", approvals.Ledger.Reconcile))
}

func fieldsHelp() string {
	help := "\n\nThe operations, each of which needs all of its fields:"
	for _, operation := range []string{"push", "merge", "deploy", "publish"} {
		names, _ := approvals.Fields(operation)
		help += fmt.Sprintf("\n  %-9s%s", operation, strings.Join(names, ", "))
	}
	return help
}

// call is one invocation.
type call struct {
	approvals.Ledger
	app    *cli.App
	args   []string
	asJSON bool
}

// command gives run the workspace's ledger, and its error a status and a place in --json.
func command(app *cli.App, use, short string, args cobra.PositionalArgs, run func(context.Context, call) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: args}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r := app.Runner(runner.Config{})
		defer r.Close()
		s, err := r.Setting()
		if err != nil {
			return err
		}
		err = cli.Interruptible(cmd.Context(), func(ctx context.Context) error {
			return run(ctx, call{approvals.Ledger{Runner: r, Setting: s}, app, args, *asJSON})
		})
		code := reason.Of(err)
		if code != "" && *asJSON {
			err = errors.Join(err, app.JSON(map[string]any{"reason": code, "error": err.Error()}))
		}
		switch code {
		case approvals.ErrHeld, approvals.ErrNeedsWord:
			return cli.Exit{Status: cli.StatusReview, Err: err}
		case approvals.ErrInvalid:
			return cli.Usage(cmd, "%v", err)
		}
		return err
	}
	return cmd
}

// request reads the arguments from the operation on.
func (c call) request(from int, scope []string) (approvals.Request, error) {
	return approvals.Parse(c.Setting.Workspace, c.args[from], c.args[from+1:], scope)
}

// changed reports a change.
func (c call) changed(a *approvals.Approval, err error) error {
	if err != nil {
		return err
	} else if c.asJSON {
		err = c.app.JSON(a)
	} else if a.State == approvals.Granted {
		c.app.Printf("%s\n", a.ID)
	} else {
		c.app.Printf("%s %s\n", a.ID, string(a.State))
	}
	if err == nil && a.State.Held() {
		return cli.Exit{Status: cli.StatusReview, Err: errors.New(advice(a))}
	}
	return err
}

const scopeUsage = "cover this `PATH` of the workspace, not all of it; may be repeated"

func grant(app *cli.App) *cobra.Command {
	var scope []string
	var evidence string
	var yes bool
	cmd := command(app, "grant OPERATION FIELD=VALUE...", "Approve one operation, and print the approval's id", cli.Arguments(1, -1), func(ctx context.Context, c call) error {
		q, err := c.request(0, scope)
		if err != nil {
			return err
		}
		return c.changed(c.Grant(ctx, q, evidence, func(question string) bool { return yes || app.Confirm(question, "") }))
	})
	cmd.Long = cmd.Short + "." + fieldsHelp()
	cmd.Flags().StringArrayVar(&scope, "scope", nil, scopeUsage)
	cmd.Flags().StringVar(&evidence, "evidence", "", "keep this `TEXT` on who agreed, or where")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "approve without asking")
	return cmd
}

func prepare(app *cli.App) *cobra.Command {
	var scope []string
	cmd := command(app, "prepare ID OPERATION FIELD=VALUE...", "Use an approval up, just before you perform its operation", cli.Arguments(2, -1), func(ctx context.Context, c call) error {
		q, err := c.request(1, scope)
		if err != nil {
			return err
		}
		return c.changed(c.Prepare(ctx, c.args[0], q))
	})
	cmd.Long = cmd.Short + ". Go on only if the status is 0." + fieldsHelp()
	cmd.Flags().StringArrayVar(&scope, "scope", nil, scopeUsage)
	return cmd
}

func report(app *cli.App, name, short string, record func(approvals.Ledger, context.Context, string, approvals.Report) (*approvals.Approval, error)) *cobra.Command {
	var scope []string
	var evidence string
	cmd := command(app, name+" ID OUTCOME [OPERATION FIELD=VALUE...]", short, cli.Arguments(2, -1), func(ctx context.Context, c call) error {
		r := approvals.Report{Outcome: approvals.State(c.args[1]), Evidence: evidence}
		if len(c.args) > 2 {
			done, err := c.request(2, scope)
			if err != nil {
				return err
			}
			r.Done = &done
		} else if len(scope) > 0 {
			return approvals.ErrInvalid.Errorf("--scope goes with an operation and its fields")
		}
		return c.changed(record(c.Ledger, ctx, c.args[0], r))
	})
	cmd.Long = short + `.
OUTCOME is succeeded, failed, unknown or mismatch. The last two hold the target, with status 3.
A success must say what was done, and is a mismatch unless that is what was approved.` + fieldsHelp()
	cmd.Flags().StringArrayVar(&scope, "scope", nil, "report this `PATH` as covered, not the approved ones; may be repeated")
	cmd.Flags().StringVar(&evidence, "evidence", "", "keep this `TEXT` on how you know the outcome")
	return cmd
}

func cancel(app *cli.App) *cobra.Command {
	var evidence string
	cmd := command(app, "cancel ID --evidence TEXT", "Close a prepared operation that never ran; its approval stays used", cli.Arguments(1, 1), func(ctx context.Context, c call) error {
		return c.changed(c.Cancel(ctx, c.args[0], evidence))
	})
	cmd.Flags().StringVar(&evidence, "evidence", "", "keep this `TEXT` on how you know that nothing ran")
	return cmd
}

func revoke(app *cli.App) *cobra.Command {
	return command(app, "revoke ID", "Withdraw an approval that has not been used", cli.Arguments(1, 1), func(ctx context.Context, c call) error {
		return c.changed(c.Revoke(ctx, c.args[0]))
	})
}
