// Package docscli is `cordon docs`. Only cordon-extra links it.
package docscli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"cordon/internal/agentrun"
	"cordon/internal/cli"
	"cordon/internal/console"
	"cordon/internal/doccapture"
	"cordon/internal/termtext"
	"cordon/internal/tools"
	"cordon/policy"
	"cordon/runner"
)

type command struct {
	*cli.App
	flags       policy.Flags
	from, stage string
	dryRun, yes bool
	shown       bool // the diff, with the question
}

// Complete adds `capture` to parent.
func Complete(app *cli.App, parent *cobra.Command) {
	c := &command{App: app}
	cmd := &cobra.Command{
		Use:   "capture [flags] [PATH...]",
		Short: "Bring Markdown pages up to date with the files that a conversation used, or with those named",
		Long: `Have a read-only model propose changes to README.md files and to pages under docs, and write them if every citation holds.
Without a PATH it starts from the last saved conversation. The diff goes to stdout. If there is nothing to write, nothing is printed.

The exit status is 0 for success, 3 if your word is missing or the model left something unresolved, and 1 for a refusal or a failure.`,
		Example: "  cordon docs capture\n  cordon docs capture --dry-run src/parser.go\n  cordon docs capture --from ID --yes",
		Args:    cli.Arguments(0, -1),
	}
	parent.Long, parent.Example = parent.Short+".", cmd.Example
	f, asJSON := cmd.Flags(), cli.JSONFlag(cmd)
	f.StringVar(&c.from, "from", "", "start from the saved conversation `ID`")
	f.StringVar(&c.flags.DocsModel, "model", "", "use the model `PROVIDER/NAME`")
	f.BoolVar(&c.dryRun, "dry-run", false, "check and print the proposal, and write nothing")
	f.BoolVarP(&c.yes, "yes", "y", false, "write without asking")
	cli.ChoiceFlag(cmd, &c.flags.Mode, "mode", "work in `MODE`", tools.Modes)
	app.StageFlag(cmd, &c.stage)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		paths, err := cli.SpacedStage(cmd, args)
		if err != nil {
			return err
		} else if err := c.flags.Check(); err != nil {
			return cli.Usage(cmd, "%v", err)
		}
		for _, name := range []string{"from", "model", "mode"} {
			if f.Changed(name) && f.Lookup(name).Value.String() == "" {
				return cli.Usage(cmd, "--%s is empty", name)
			}
		}
		if slices.Contains(paths, "") { // as from an unset variable; it would send the whole directory
			return cli.Usage(cmd, "a PATH is empty")
		}
		var result doccapture.Result
		err = cli.Interruptible(cmd.Context(), func(ctx context.Context) (err error) {
			result, err = c.capture(ctx, paths)
			return err
		})
		return c.report(result, err, *asJSON)
	}
	parent.AddCommand(cmd)
}

func (c *command) capture(ctx context.Context, paths []string) (doccapture.Result, error) {
	o := doccapture.Options{Paths: paths, Stage: c.stage, DryRun: c.dryRun, Notify: c.Notify, Progress: c.progress}
	if c.yes || c.Host != nil || console.IsTerminal(c.Stdin) && console.IsTerminal(c.Stderr) {
		o.User.Approve = c.approve
	}
	if c.from != "" || len(paths) == 0 {
		if err := c.recall(ctx, &o); err != nil {
			return doccapture.Result{}, fmt.Errorf("%w; or name the files to document", err)
		}
	}
	o.Runner = c.Runner(runner.Config{Flags: c.flags})
	defer o.Runner.Close()
	result, err := doccapture.Run(ctx, o)
	if err == nil && result.Budget.Requests == 0 {
		c.Notify("the conversation read or changed no eligible file with the file tools; name the files to document")
	}
	return result, err
}

// recall takes the conversation, with its model and, while that is open, its stage.
func (c *command) recall(ctx context.Context, o *doccapture.Options) (err error) {
	r := c.Runner(runner.Config{})
	defer r.Close()
	if o.Conversation, err = agentrun.Conversation(r, c.from, c.from == ""); err != nil {
		return err
	}
	if own := o.Conversation.State.Stage; own != "" && agentrun.StageIsOpen(ctx, r, own) {
		o.Stage = cmp.Or(o.Stage, own)
	}
	if c.flags.DocsModel == "" {
		c.flags.Model = o.Conversation.Model
	}
	return nil
}

// progress leaves nothing in a log, so that an empty proposal is quiet.
func (c *command) progress(text string) {
	if console.IsTerminal(c.Stderr) || c.Host != nil {
		c.Meter.Update(text, 0, 0)
	}
}

func (c *command) approve(_ context.Context, a tools.Approval) (bool, error) {
	if c.yes {
		return true, nil
	}
	c.Meter.Println(termtext.Lines(a.Detail))
	c.shown = console.IsTerminal(c.Stdout) || c.Host != nil
	return c.Confirm(a.Summary+"?", a.Detail), nil
}

func (c *command) report(result doccapture.Result, err error, asJSON bool) error {
	if c.Meter.Clear(); err != nil {
		result.Error = err.Error()
	}
	var printErr error
	if asJSON {
		printErr = c.JSON(result)
	} else {
		if err == nil && !c.shown {
			_, printErr = c.Stdout.WriteString(c.printable(result.Diff))
		}
		for _, line := range result.Lines() {
			c.Notify(line)
		}
		if result.Checkpoint != "" {
			c.Notify(agentrun.UndoAdvice(result.Checkpoint))
		} else if result.Stage != "" && len(result.Pages) > 0 && result.Pages[0].Written {
			c.Notify(agentrun.StageAdvice(result.Stage))
		}
	}
	if err = errors.Join(err, printErr); err == nil && len(result.Unresolved) > 0 || result.Reason == doccapture.NeedsWord {
		return cli.Exit{Status: cli.StatusReview, Err: err}
	}
	return err
}

// printable leaves a diff as it is for a program, such as git apply.
func (c *command) printable(diff string) string {
	if console.IsTerminal(c.Stdout) || c.Host != nil {
		return termtext.Lines(diff)
	}
	return diff
}
