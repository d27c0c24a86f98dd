// Package stagecli is the `cordon stage` commands. Only cordon-extra links it.
package stagecli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/stage"
	"cordon/runner"
)

// Complete adds the subcommands of `stage`.
func Complete(app *cli.App, parent *cobra.Command) {
	parent.Long = `A stage is a private copy of the workspace, which steps with --stage work on. It lasts until you apply or discard it.
Without an ID, a command takes the workspace's newest open stage, and undo the one that was applied last.
A dispatch's stage counts only where you give its ID.`
	parent.Example = "  cordon run --stage -- make generate\n  cordon stage diff\n  cordon stage apply"
	c := commands{app}
	parent.AddCommand(c.list(), c.diff(), c.apply(), c.discard(), c.undo())
}

type commands struct{ *cli.App }

// call is one stage command in progress.
type call struct {
	ctx    context.Context
	runner *runner.Runner
	args   []string
	json   bool
}

// command returns one that takes --json and at most most ids, and that Ctrl-C ends cleanly.
func (c commands) command(use, short string, most int, run func(call) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cli.Arguments(0, most), ValidArgsFunction: c.CompleteStages}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r := c.Runner(runner.Config{})
		defer r.Close()
		return cli.Interruptible(cmd.Context(), func(ctx context.Context) error { return run(call{ctx, r, args, *asJSON}) })
	}
	return cmd
}

// find returns the stage that the argument names, or else the current one.
func (in call) find(here bool) (stage.Info, error) {
	return in.runner.FindStage(in.ctx, append(in.args, runner.StageCurrent)[0], here)
}

func (c commands) list() *cobra.Command {
	var all bool
	cmd := c.command("list", "List the workspace's stages, newest first", 0, func(in call) error {
		infos, err := in.runner.Stages(in.ctx, all)
		if err != nil && len(infos) == 0 {
			return err
		} else if in.json {
			return errors.Join(c.JSON(append([]stage.Info{}, infos...)), err)
		}
		rows := [][]string{{"ID", "STATE", "OPENED", "BY", "WORKSPACE"}}
		for _, info := range infos {
			by := "--stage"
			if info.Automatic {
				by = "path rule"
			} else if info.Dispatch {
				by = "dispatch"
			}
			rows = append(rows, []string{info.ID, string(info.State), info.Created.Local().Format(time.DateTime), by, info.Workspace})
		}
		return errors.Join(c.Table(rows), err)
	})
	cmd.Flags().BoolVar(&all, "all", false, "list those of every workspace")
	return cmd
}

func (c commands) discard() (cmd *cobra.Command) {
	var all bool
	cmd = c.command("discard [flags] [ID...]", "Delete stages, and leave the workspace as it is", -1, func(in call) (err error) {
		var infos []stage.Info
		switch {
		case all && len(in.args) > 0:
			return cli.Usage(cmd, "--all takes no ids")
		case all:
			infos, err = in.runner.Stages(in.ctx, false)
		case len(in.args) == 0:
			in.args = []string{runner.StageCurrent}
		}
		for _, id := range in.args {
			info, findErr := in.runner.FindStage(in.ctx, id, false)
			infos, err = append(infos, info), errors.Join(err, findErr)
		}
		if err != nil {
			return err
		}
		discarded := []string{}
		for _, info := range infos {
			if err = stage.Discard(info); err != nil {
				break
			} else if discarded = append(discarded, info.ID); !in.json {
				c.Printf("discarded stage %s\n", info.ID)
			}
		}
		if in.json {
			return errors.Join(err, c.JSON(map[string][]string{"discarded": discarded}))
		}
		return err
	})
	cmd.Long = cmd.Short + ". An applied stage can then no longer be undone."
	cmd.Flags().BoolVar(&all, "all", false, "delete every stage of this workspace")
	return cmd
}

func (c commands) undo() *cobra.Command {
	cmd := c.command("undo [ID]", "Put the workspace and its repository back as they were before an apply", 1, func(in call) error {
		if len(in.args) == 0 {
			infos, err := in.runner.Stages(in.ctx, false)
			last, found := stage.LastApplied(infos)
			if !found {
				return errors.Join(errors.New("this workspace has no applied stage; see `cordon stage list`"), err)
			}
			in.args = []string{last.ID}
		}
		info, err := in.find(true)
		if err != nil {
			return err
		}
		receipt, err := in.runner.UndoStage(in.ctx, info)
		if err != nil {
			return err
		} else if in.json {
			return c.JSON(map[string]string{"stage": info.ID, "receipt": receipt})
		}
		c.Printf("undid stage %s; `cordon stage apply %s` applies it again\n", info.ID, info.ID)
		return nil
	})
	cmd.Long = cmd.Short + ".\nIt is all or nothing, and is refused if you have since changed something that it would put back."
	return cmd
}
