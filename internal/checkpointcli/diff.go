package checkpointcli

import (
	"bufio"
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"cordon/internal/checkpoint"
	"cordon/internal/cli"
	"cordon/internal/console"
	"cordon/internal/stagediff"
	"cordon/internal/termtext"
)

// shown is what diff --json prints.
type shown struct {
	checkpoint.Info
	Changes   []stagediff.Item `json:"changes"`
	Apart     []string         `json:"not_covered"`
	Conflicts []string         `json:"conflicts"`
}

func (c commands) diff() (cmd *cobra.Command) {
	var patch, stat bool
	cmd = c.on(checkpoint.ToShow, "diff [flags] [ID]", "Show what a run changed", func(in call, review *checkpoint.Review) (err error) {
		if patch && (stat || in.json) {
			return cli.Usage(cmd, "--patch goes with neither --stat nor --json")
		}
		report := review.Report()
		if report.Conflicts, err = review.Conflicts(in.ctx); err != nil {
			return err
		}
		review.Unlock() // a pager may stay open
		if c.Meter.Clear(); in.json {
			return c.JSON(shown{review.Info, report.Changes, review.Apart(), report.Conflicts})
		} else if report.Empty() {
			c.Notify(fmt.Sprintf("the run of checkpoint %s has changed nothing yet", review.ID))
		}
		defer c.tellApart(review)
		if !patch {
			return report.Text(c.Stdout, stagediff.Style{Lines: !stat, Colour: console.IsTerminal(c.Stdout) && os.Getenv("NO_COLOR") == ""})
		}
		out := bufio.NewWriter(c.Stdout)
		left, err := report.Patch(out)
		if len(left) > 0 {
			c.Notify("a patch cannot hold the change to " + termtext.List(left))
		}
		return cmp.Or(err, out.Flush())
	})
	cmd.Long = cmd.Short + ": files, modes and links, and then the changed lines.\nLast comes what you have changed, and would keep it from being undone."
	cmd.Flags().BoolVar(&patch, "patch", false, "print a patch, for git apply at the top of the workspace")
	cmd.Flags().BoolVar(&stat, "stat", false, "list the changes without their lines")
	return cmd
}

func (c commands) tellApart(review *checkpoint.Review) {
	if apart := review.Apart(); len(apart) > 0 {
		c.Notify("these came or went too, but the checkpoint does not cover them: " + termtext.List(apart))
	}
}
