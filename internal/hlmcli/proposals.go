package hlmcli

import (
	"context"

	"github.com/spf13/cobra"

	"cordon/hlmbridge"
	"cordon/internal/cli"
)

// shared returns the commands that both workbenches have.
func (c commands) shared() []*cobra.Command {
	return []*cobra.Command{
		c.boxed("doctor [flags]", "Check that Python and its packages load in the sandbox", 0, 0,
			func(ctx context.Context, b *hlmbridge.Bench, _ []string) (report, error) { return b.Doctor(ctx) }),
		c.boxed("show [flags] ID", "Show a proposal, and whether it can be applied", 1, 1,
			func(ctx context.Context, b *hlmbridge.Bench, args []string) (report, error) {
				return b.Show(ctx, args[0])
			}),
		c.boxed("apply [flags] ID", "Make a proposal that passed the active revision", 1, 1,
			func(ctx context.Context, b *hlmbridge.Bench, args []string) (report, error) {
				return b.Activate(ctx, hlmbridge.Apply, args[0])
			}),
		c.command("status [flags]", "List the active revisions and the proposals", 0, 0,
			func(_ context.Context, b *hlmbridge.Bench, _ []string) (report, error) { return b.Status() }),
		c.restore(), c.discard(),
	}
}

func (c commands) restore() *cobra.Command {
	var all bool
	cmd := c.boxed("restore [flags] ID", "Take back the newest edit, and make its exact parent active", 1, 1,
		func(ctx context.Context, b *hlmbridge.Bench, args []string) (report, error) {
			if all {
				return b.Activate(ctx, hlmbridge.RestoreAll, args[0])
			}
			return b.Activate(ctx, hlmbridge.Restore, args[0])
		})
	cmd.Flags().BoolVar(&all, "all", false, "take back every edit of the proposal's model")
	return cmd
}

func (c commands) discard() (cmd *cobra.Command) {
	var all bool
	cmd = c.command("discard [flags] [ID...]", "Delete proposals that are not applied", 0, -1,
		func(ctx context.Context, b *hlmbridge.Bench, args []string) (report, error) {
			if all == (len(args) > 0) {
				return nil, cli.Usage(cmd, "give either ids or --all")
			}
			return b.Discard(ctx, args)
		})
	cmd.Flags().BoolVar(&all, "all", false, "delete every one in this workspace")
	return cmd
}
