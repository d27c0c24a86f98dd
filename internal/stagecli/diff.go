package stagecli

import (
	"bufio"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/console"
	"cordon/internal/flock"
	"cordon/internal/protect"
	"cordon/internal/stage"
	"cordon/internal/stagediff"
	"cordon/internal/termtext"
	"cordon/internal/workspace"
)

func (c commands) diff() (cmd *cobra.Command) {
	var patch, stat, all bool
	cmd = c.command("diff [flags] [ID]", "Show what a stage has changed", 1, func(in call) error {
		if patch && (stat || in.json) {
			return cli.Usage(cmd, "--patch goes with neither --stat nor --json")
		}
		info, err := in.find(false)
		if err != nil {
			return err
		}
		held, err := stage.Hold(info, flock.Shared, c.Meter.Update)
		if err != nil {
			return err
		}
		defer held.Close()
		if err := held.Scan(in.ctx); err != nil {
			return err
		}
		var rules *protect.Rules
		if !patch {
			if rules, err = c.rules(in, held); err != nil {
				c.Notify("the changes are not judged: " + err.Error())
			}
		}
		report, err := stagediff.New(in.ctx, held, rules, all)
		switch c.Meter.Clear(); {
		case err != nil:
			return err
		case in.json:
			return c.JSON(report)
		case report.Empty():
			c.Notify(fmt.Sprintf("stage %s has changed nothing", info.ID))
		case patch:
			return c.patch(report)
		}
		return report.Text(c.Stdout, stagediff.Style{Lines: !stat, Colour: console.IsTerminal(c.Stdout) && os.Getenv("NO_COLOR") == ""})
	})
	cmd.Long = `Show what a stage has changed: files, modes, links and Git's refs, and then the changed lines.
Files that a .gitignore covers are counted, not listed. Last comes what would keep the stage from being applied.`
	cmd.Example = "  cordon stage diff --stat\n  cordon stage diff --patch > change.patch"
	f := cmd.Flags()
	f.BoolVar(&patch, "patch", false, "print a patch, for git apply at the top of the workspace")
	f.BoolVar(&stat, "stat", false, "list the changes without their lines")
	f.BoolVar(&all, "all", false, "treat ignored files like any other")
	return cmd
}

func (c commands) rules(in call, held *stage.Stage) (*protect.Rules, error) {
	if _, err := in.runner.FindStage(in.ctx, held.ID, true); err != nil {
		return nil, err
	}
	rules, err := in.runner.StageRules(in.ctx)
	if err != nil {
		return nil, err
	}
	return rules, held.Follow(rules)
}

func (c commands) patch(report *stagediff.Report) error {
	out := bufio.NewWriter(c.Stdout)
	left, err := report.Patch(out)
	if err == nil {
		err = out.Flush()
	}
	if len(left) > 0 {
		c.Notify("a patch cannot hold the change to " + termtext.List(left))
	}
	if len(report.Ignored) > 0 {
		c.Notify("the patch leaves out ignored files; --all adds them")
	}
	// Elsewhere in a repository, git apply passes over every path in silence.
	if w, findErr := workspace.Find(report.Workspace, ""); findErr == nil && w.Root != report.Workspace {
		c.Notify("the workspace is part of a repository, so give git apply --directory=" + termtext.Word(report.Workspace[len(w.Root)+1:]))
	} else if dir, _ := syscall.Getwd(); dir != report.Workspace {
		c.Notify("run git apply in " + report.Workspace + ", since it passes over files outside the current directory")
	}
	if len(report.Git) > 0 || report.Repository {
		c.Notify("the patch holds the files as they are now, and not the stage's commits")
	}
	return err
}
