// Package dispatchcli is `cordon dispatch`. Only cordon-extra links it.
package dispatchcli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"cordon/internal/agentrun"
	"cordon/internal/cli"
	"cordon/internal/dispatch"
	"cordon/internal/dispatch/recipe"
	"cordon/internal/handoff"
	"cordon/internal/termtext"
	"cordon/runner"
)

// Complete gives `dispatch` its commands.
func Complete(app *cli.App, cmd *cobra.Command) {
	cmd.Long = `Give work to a team of agents. The sandbox holds each to its role, each writer has a stage of its own,
and nothing reaches your files without --apply or --commit.`
	cmd.AddCommand(runCommand(app), resumeCommand(app),
		command(app, "list", "List this workspace's dispatches", 0, 0, list),
		command(app, "show [ID]", "Show a dispatch's workers and results; by default the newest", 0, 1, show),
		command(app, "recipes", "List the roles that workers can take", 0, 0, recipes),
		removeCommand(app))
}

// call is one invocation of a command that starts no worker.
type call struct {
	*cli.App
	runner *runner.Runner
	args   []string
	asJSON bool
}

func command(app *cli.App, use, short string, least, most int, do func(context.Context, call) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cli.Arguments(least, most)}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r := app.Runner(runner.Config{})
		defer r.Close()
		return refused(app, *asJSON, do(cmd.Context(), call{app, r, args, *asJSON}))
	}
	return cmd
}

func first(args []string) string { return append(args, "")[0] }

func list(ctx context.Context, c call) error {
	infos, err := handoff.List(c.runner)
	if err != nil {
		return err
	}
	reports, rows := []*dispatch.Report{}, [][]string{{"ID", "STARTED", "STATUS", "MODE", "WORKERS", "TASK"}}
	stages := dispatch.Stages(ctx, c.runner)
	for _, info := range infos {
		r, err := dispatch.Describe(info, stages)
		if info.Problem != "" {
			c.Notify(info.Problem)
		} else if err != nil {
			c.Notify(err.Error())
		} else {
			reports = append(reports, r)
			rows = append(rows, []string{r.ID, r.Created.Local().Format(time.DateTime), string(r.Status), string(r.Mode), fmt.Sprint(len(r.Workers)), fmt.Sprintf("%.50s", agentrun.Brief(r.Task))})
		}
	}
	if c.asJSON {
		return c.JSON(reports)
	} else if len(reports) == 0 {
		c.Notify("this workspace has no dispatch; start one with `cordon dispatch run`")
		return nil
	}
	return c.Table(rows)
}

func (c call) find(ctx context.Context, prefix string) (*dispatch.Report, error) {
	info, err := handoff.Find(c.runner, prefix)
	if err != nil {
		return nil, err
	}
	return dispatch.Describe(info, dispatch.Stages(ctx, c.runner))
}

func show(ctx context.Context, c call) error {
	r, err := c.find(ctx, first(c.args))
	if err != nil {
		return err
	} else if err := printReport(c.App, r, c.asJSON); err != nil {
		return err
	}
	if text := advice(r); text != "" && !c.asJSON {
		c.Meter.Println("cordon: " + termtext.Lines(text))
	}
	return nil
}

func printReport(app *cli.App, r *dispatch.Report, asJSON bool) error {
	if app.Meter.Clear(); asJSON {
		return app.JSON(r)
	}
	_, err := fmt.Fprint(app.Stdout, r.Text(math.MaxInt))
	return err
}

func recipes(_ context.Context, c call) error {
	s, err := c.runner.Setting()
	if err != nil {
		return err
	}
	set, err := recipe.Load(s.Policy.Project)
	if err != nil {
		return err
	}
	if noteIgnored(c.App, set); c.asJSON {
		return c.JSON(set.All())
	}
	rows := [][]string{{"ID", "ROLE", "RESULT", "SOURCE", "DESCRIPTION"}}
	for _, r := range set.All() {
		rows = append(rows, []string{r.ID, string(r.Role), string(r.Result.Kind), r.Source, r.Description})
	}
	return c.Table(rows)
}

func noteIgnored(app *cli.App, set *recipe.Set) {
	if len(set.Ignored) > 0 {
		app.Notify("the project's recipes do not count until you trust it, so review them with `cordon trust show`: " + termtext.List(set.Ignored))
	}
}

func removeCommand(app *cli.App) *cobra.Command {
	var stages bool
	cmd := command(app, "rm ID...", "Delete dispatches and their workers' conversations, and keep their evidence", 1, -1, func(ctx context.Context, c call) error {
		var errs []error
		removed := []string{}
		for _, id := range c.args {
			if id == "" {
				errs = append(errs, errors.New("an id is empty; see `cordon dispatch list`"))
			} else if err := dispatch.Remove(ctx, c.runner, id, stages); err != nil {
				errs = append(errs, err)
			} else {
				removed = append(removed, id)
			}
		}
		if err := errors.Join(errs...); err != nil || !c.asJSON {
			return err
		}
		return c.JSON(map[string]any{"removed": removed})
	})
	cmd.Flags().BoolVar(&stages, "stages", false, "also discard their workers' stages that were not applied")
	return cmd
}
