package checkpointcli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/checkpoint"
	"cordon/internal/cli"
	"cordon/internal/termtext"
	"cordon/policy"
)

// undone is what undo --json and redo --json print.
type undone struct {
	Checkpoint string   `json:"checkpoint"`
	Receipt    string   `json:"receipt"`
	Skipped    []string `json:"skipped,omitempty"`
	Apart      []string `json:"not_covered,omitempty"`
	Git        string   `json:"git,omitempty"` // what to do about a HEAD that has moved
}

func (c commands) undo() (cmd *cobra.Command) {
	var how checkpoint.Undoing
	cmd = c.on(checkpoint.ToUndo, "undo [flags] [ID]", "Put back the files that a run changed", func(in call, review *checkpoint.Review) (err error) {
		if how.Skip && how.Force {
			return cli.Usage(cmd, "give either --skip or --force")
		}
		for i, glob := range how.Exclude {
			if how.Exclude[i], err = policy.Pattern(glob); err != nil {
				return cli.Usage(cmd, "--exclude %v", err)
			}
		}
		receipt, skipped, err := review.Undo(in.ctx, how)
		if err != nil {
			return err
		}
		result := undone{review.ID, receipt, skipped, review.Apart(), advice(review.Head, review.HeadNow())}
		if in.json {
			return c.JSON(result)
		}
		c.Printf("undid checkpoint %s; `cordon checkpoint redo` takes that back\n", review.ID)
		if len(skipped) > 0 {
			c.Notify("left as they are: " + termtext.List(skipped))
		}
		if c.tellApart(review); result.Git != "" {
			c.Notify(result.Git)
		}
		return nil
	})
	cmd.Long = cmd.Short + `, all of them or none.
It is refused if you have changed one of them, during the run or since. It touches no ignored or hidden file, and nothing of Git's.`
	cmd.Flags().StringArrayVar(&how.Exclude, "exclude", nil, "leave what is at and below `PATH` as it is, a glob from the top of the workspace")
	cmd.Flags().BoolVar(&how.Skip, "skip", false, "leave each file that you have changed as it is, and undo the rest")
	cmd.Flags().BoolVar(&how.Force, "force", false, "also replace files that you have changed; redo brings them back")
	return cmd
}

// advice says how to bring the repository into line with the files, if HEAD has moved.
func advice(was, now checkpoint.Head) string {
	const kept = "undo moves no ref, and "
	short := termtext.Word(was.Commit[:min(len(was.Commit), 12)])
	switch {
	case was == now || was == checkpoint.Head{}:
		return ""
	case was.Ref != now.Ref:
		name := func(h checkpoint.Head) string {
			return cmp.Or(strings.TrimPrefix(h.Ref, "refs/heads/"), "a detached HEAD")
		}
		back := "git symbolic-ref HEAD " + termtext.Word(was.Ref) + " && git reset"
		if was.Ref == "" {
			back = "git update-ref --no-deref HEAD " + short + " && git reset"
		}
		return fmt.Sprintf("%sGit has gone from %s to %s; `%s` returns to it and leaves the files as they are", kept, name(was), name(now), back)
	case was.Commit == "":
		return kept + "the branch has got its first commits since; commit the files as they are now, or start the repository afresh"
	}
	return fmt.Sprintf("%sHEAD has moved since; `git reset %s` drops the commits made since then, or commit the files as they are now", kept, short)
}

func (c commands) redo() *cobra.Command {
	return c.on(checkpoint.ToRedo, "redo [ID]", "Take an undo back", func(in call, review *checkpoint.Review) error {
		receipt, err := review.Redo(in.ctx)
		if err != nil {
			return err
		} else if in.json {
			return c.JSON(undone{Checkpoint: review.ID, Receipt: receipt})
		}
		c.Printf("redid checkpoint %s\n", review.ID)
		return nil
	})
}
