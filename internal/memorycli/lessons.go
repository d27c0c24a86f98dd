package memorycli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/memory"
	"cordon/internal/memory/lessons"
)

func (c commands) lessonCommands() []*cobra.Command {
	return []*cobra.Command{c.propose(), c.approve(), c.reject(), c.suppress(), c.prune()}
}

func (in call) book() lessons.Book {
	return lessons.Book{Store: in.mem.Store, Runner: in.runner, Workspace: in.setting.Workspace.Root, Now: time.Now()}
}

// evidenceFlag adds --from-evidence, which the command cannot do without.
func evidenceFlag(cmd *cobra.Command, bundle *string, usage string) {
	cmd.Flags().StringVar(bundle, "from-evidence", "", usage)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if *bundle = strings.TrimSpace(*bundle); *bundle == "" {
			return cli.Usage(cmd, "give --from-evidence the id of a bundle, which `cordon evidence list` shows")
		}
		return nil
	}
}

func (c commands) propose() *cobra.Command {
	var bundle string
	var global bool
	cmd := c.command("propose --from-evidence BUNDLE [flags] [TEXT...]", "Propose a lesson from a bundle of evidence", cli.Arguments(0, -1), writes, func(in call) error {
		text, err := in.text(in.args)
		if err != nil {
			return err
		} else if len(in.args) > 0 && strings.TrimSpace(text) == "" {
			return fmt.Errorf("the lesson is empty; give it some text, or leave that out to derive it from %s", bundle)
		}
		l, added, err := in.book().Propose(in.ctx, bundle, text, global)
		if err != nil {
			return err
		}
		shown, err := in.standing(l)
		if err != nil {
			return err
		} else if in.json {
			return c.JSON(struct {
				shownLesson
				Added bool `json:"added"`
			}{shown, added})
		} else if added {
			in.printOutcome("proposed lesson %s", shown)
		} else {
			in.printOutcome("lesson %s says that already", shown)
		}
		return nil
	})
	c.takesText(cmd, 0, "TEXT", "Without TEXT, Cordon words it from the bundle's findings and checks. No model gets it until you approve it.")
	cmd.Example = "  cordon memory propose --from-evidence session-ID\n  cordon memory propose --from-evidence session-ID Regenerate the parser before the tests"
	evidenceFlag(cmd, &bundle, "cite the bundle whose id is, or starts with, `BUNDLE`")
	cmd.Flags().BoolVar(&global, "global", false, "propose it for every workspace, if memory_access.write_global allows")
	return cmd
}

// review returns a command that changes one lesson.
func (c commands) review(use, short, done string, change func(call, memory.Lesson) (memory.Lesson, error)) *cobra.Command {
	return c.command(use, short, cli.Arguments(1, 1), writes, func(in call) error {
		l, err := in.mem.Lesson(in.ctx, in.args[0])
		if err != nil {
			return err
		} else if l, err = change(in, l); err != nil {
			return err
		}
		shown, err := in.standing(l)
		if err != nil {
			return err
		} else if in.json {
			return c.JSON(shown)
		}
		in.printOutcome(done+" lesson %s", shown)
		return nil
	})
}

func (c commands) approve() *cobra.Command {
	cmd := c.review("approve [flags] ID", "Let a lesson into prompts, or renew it", "approved", func(in call, l memory.Lesson) (memory.Lesson, error) {
		approved, err := in.book().Approve(in.ctx, l)
		if err == nil && len(l.Regressions) > 0 {
			c.Notify("this overrules the evidence against it: " + strings.Join(l.Regressions, ", "))
		}
		return approved, err
	})
	cmd.Long = cmd.Short + ".\nIts evidence must still verify. Approval lasts 180 days, and clears the lesson's regressions."
	return cmd
}

func (c commands) reject() *cobra.Command {
	cmd := c.review("reject [flags] ID", "Keep a lesson out of prompts for good", "rejected", func(in call, l memory.Lesson) (memory.Lesson, error) {
		return in.book().Reject(in.ctx, l)
	})
	cmd.Long = cmd.Short + ".\nUntil it is pruned, the same text cannot be proposed from the same evidence."
	return cmd
}

func (c commands) suppress() *cobra.Command {
	var bundle string
	cmd := c.review("suppress --from-evidence BUNDLE [flags] ID", "Record a regression, which keeps a lesson out of prompts until you approve it again", "suppressed",
		func(in call, l memory.Lesson) (memory.Lesson, error) { return in.book().Suppress(in.ctx, l, bundle) })
	evidenceFlag(cmd, &bundle, "name the `BUNDLE` that speaks against it")
	return cmd
}

func (c commands) prune() *cobra.Command {
	var dryRun bool
	cmd := c.command("prune [flags]", "Remove the lessons that are stale", cli.Arguments(0, 0), writes, func(in call) error {
		pruned, left, err := in.book().Prune(in.ctx, dryRun)
		if err != nil {
			return err
		} else if left > 0 {
			c.Notify(fmt.Sprintf("stale lessons that stay, since memory_access allows no change to their scope: %d", left))
		}
		shown := in.standings(pruned)
		if in.json {
			return c.JSON(map[string]any{"pruned": shown, "dry_run": dryRun, "read_only": left})
		} else if err := in.printLessons(shown); err != nil {
			return err
		}
		c.Printf("%s %s\n", map[bool]string{false: "removed", true: "would remove"}[dryRun], plural(len(pruned), "stale lesson"))
		return nil
	})
	cmd.Long = cmd.Short + ".\nAn approved one is stale 180 days after its last approval, and any other after 30. Notes are never pruned."
	cmd.Flags().Bool("stale", false, "remove only the stale ones, as it does anyway")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "list them, and remove nothing")
	return cmd
}
