// Package checkpointcli is the `cordon checkpoint` commands. Only cordon-extra links it.
package checkpointcli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"cordon/internal/checkpoint"
	"cordon/internal/cli"
	"cordon/runner"
)

// Complete adds the subcommands of `checkpoint`.
func Complete(app *cli.App, parent *cobra.Command) {
	parent.Long = `Before a model first writes, Cordon records the workspace's tracked and unignored files, so that its run can be undone.
Without an ID, diff takes the newest checkpoint, undo the newest that is not undone, and redo the one that was undone last.`
	parent.Example = "  cordon checkpoint diff\n  cordon checkpoint undo"
	c := commands{app}
	parent.AddCommand(c.list(), c.diff(), c.undo(), c.redo(), c.discard())
}

type commands struct{ *cli.App }

// call is one command in progress.
type call struct {
	ctx   context.Context
	store checkpoint.Store
	args  []string
	json  bool
}

// command returns one that takes --json and at most most ids, and that Ctrl-C ends cleanly.
func (c commands) command(use, short string, most int, run func(call) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cli.Arguments(0, most), ValidArgsFunction: cobra.NoFileCompletions}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r := c.Runner(runner.Config{})
		defer r.Close()
		store, err := checkpoint.StoreOf(r)
		if err != nil {
			return err
		}
		return cli.Interruptible(cmd.Context(), func(ctx context.Context) error { return run(call{ctx, store, args, *asJSON}) })
	}
	return cmd
}

// on returns a command that works on one checkpoint.
func (c commands) on(purpose checkpoint.Purpose, use, short string, run func(call, *checkpoint.Review) error) *cobra.Command {
	return c.command(use, short, 1, func(in call) error {
		review, err := in.store.Open(in.ctx, append(in.args, "")[0], purpose)
		if err != nil {
			return err
		}
		defer review.Close()
		return run(in, review)
	})
}

func (c commands) list() *cobra.Command {
	return c.command("list", "List the workspace's checkpoints, newest first", 0, func(in call) error {
		infos, err := in.store.List()
		if err != nil && len(infos) == 0 {
			return err
		} else if in.json {
			return errors.Join(c.JSON(append([]checkpoint.Info{}, infos...)), err)
		}
		rows := [][]string{{"ID", "STATE", "TAKEN", "SESSION"}}
		for _, info := range infos {
			rows = append(rows, []string{info.ID, string(info.State), info.Created.Local().Format(time.DateTime), info.Session})
		}
		return errors.Join(c.Table(rows), err)
	})
}

func (c commands) discard() (cmd *cobra.Command) {
	var all bool
	cmd = c.command("discard [flags] [ID...]", "Delete checkpoints, and leave the workspace as it is", -1, func(in call) error {
		if all == (len(in.args) > 0) {
			return cli.Usage(cmd, "give either ids or --all")
		}
		infos, err := in.store.Discard(in.ctx, in.args)
		if err != nil {
			return err
		}
		discarded := []string{}
		for _, info := range infos {
			if discarded = append(discarded, info.ID); !in.json {
				c.Printf("discarded checkpoint %s\n", info.ID)
			}
		}
		if in.json {
			return c.JSON(map[string][]string{"discarded": discarded})
		}
		return nil
	})
	cmd.Flags().BoolVar(&all, "all", false, "delete every checkpoint of this workspace, and every copy of its files")
	return cmd
}
