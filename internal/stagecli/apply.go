package stagecli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/policy"
	"cordon/runner"
)

// applied is what --json prints.
type applied struct {
	runner.Applied
	Done  bool   `json:"applied"`
	Error string `json:"error,omitempty"`
}

func (c commands) apply() (cmd *cobra.Command) {
	var how runner.Applying
	var flags policy.Flags
	var yes bool
	cmd = c.command("apply [flags] [ID]", "Check a stage's changes and commits, and bring them into the workspace", 1, func(in call) (err error) {
		for i, glob := range how.Exclude {
			if how.Exclude[i], err = policy.Pattern(glob); err != nil {
				return cli.Usage(cmd, "--exclude %v", err)
			}
		}
		info, err := in.find(true)
		if err != nil {
			return err
		}
		flags.Engine, flags.Image = cmp.Or(flags.Engine, info.Engine), cmp.Or(flags.Image, info.Image)
		r := c.Runner(runner.Config{Flags: flags, Confirm: func(question string) bool {
			return yes || c.Confirm(question, "")
		}})
		defer r.Close()
		result, err := r.ApplyStage(in.ctx, info, how)
		if in.json {
			printed := applied{Applied: result, Done: err == nil}
			if err != nil {
				printed.Error = err.Error()
			}
			err = errors.Join(err, c.JSON(printed))
		} else if err == nil {
			c.Printf("applied stage %s: %s; `cordon stage undo` takes it back\n", info.ID, summary(result))
		}
		if errors.Is(err, runner.ErrNeedsWord) {
			return cli.Exit{Status: cli.StatusReview, Err: err}
		} else if errors.Is(err, runner.ErrNoMatch) {
			return cli.Usage(cmd, "%v", err)
		}
		return err
	})
	cmd.Long = cmd.Short + `, all of them or none.

The exit status is 1 if a path rule forbids a change or you have changed the same file, and 3 if only your word is missing.`
	f := cmd.Flags()
	f.StringArrayVar(&how.Exclude, "exclude", nil, "leave out the changes at and below `PATH`, a glob from the top of the workspace")
	f.BoolVar(&how.NoIgnored, "no-ignored", false, "leave out the changes to untracked files that a .gitignore covers")
	f.BoolVar(&how.NoGit, "no-git", false, "leave out the commits, refs and index")
	f.BoolVarP(&yes, "yes", "y", false, "accept the stage's own version of a file that your tools would execute")
	f.StringVar(&flags.Engine, "engine", "", "check the commits on `ENGINE`")
	f.StringVar(&flags.Image, "image", "", "check the commits with the Git of the image `NAME`")
	return cmd
}

func summary(a runner.Applied) string {
	text := english.Plural(a.Changes, "change", "")
	if len(a.Git) > 0 {
		text += ", and " + english.Plural(len(a.Git), "update", "") + " to Git"
	}
	if a.Left > 0 {
		text += fmt.Sprintf(" (%d left out)", a.Left)
	}
	return text
}
