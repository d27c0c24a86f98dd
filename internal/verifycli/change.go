package verifycli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/console"
	"cordon/internal/termtext"
	"cordon/internal/verify"
	"cordon/internal/verify/catalog"
	"cordon/internal/verify/discover"
	"cordon/runner"
)

// change is one command's change to the catalog, and what --json prints of it.
type change struct {
	File      string              `json:"file"`
	Diff      string              `json:"diff"`
	Written   bool                `json:"written"`
	Proposals []discover.Proposal `json:"proposals,omitempty"`
	DryRun    *verify.Summary     `json:"dry_run,omitempty"`

	app       *cli.App
	json, yes bool
}

func newChange(app *cli.App, cmd *cobra.Command) *change {
	c := &change{File: catalog.File, app: app}
	cmd.Flags().BoolVar(&c.json, "json", false, "print the result as one JSON object")
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "write the change without asking")
	return c
}

// apply edits a draft, and takes it through the preview and the user's word to the file.
func (c *change) apply(edit func(*verify.Draft) error) error {
	draft, err := verify.NewDraft(c.app.Runner(runner.Config{}))
	if err != nil {
		return err
	}
	before := draft.Text
	if err = edit(draft); err != nil {
		return usageIfUnknown(err)
	}
	if draft.Text == before {
		c.app.Notify("there is nothing to change")
		return nil
	}
	if c.Diff, err = draft.Preview(); err != nil {
		return fmt.Errorf("nothing was written, because the catalog would be invalid: %w", err)
	}
	_, c.Diff, _ = strings.Cut(c.Diff, "\n") // the library starts with a diff command
	if preview := termtext.Lines(c.Diff); !c.json {
		fmt.Fprint(c.app.Stdout, preview)
		if !c.yes && console.IsTerminal(c.app.Stdin) && !console.IsTerminal(c.app.Stdout) {
			fmt.Fprint(c.app.Stderr, preview) // nobody is asked about what they cannot see
		}
	} else if !c.yes && console.IsTerminal(c.app.Stdin) {
		fmt.Fprint(c.app.Stderr, preview)
	}
	if !c.yes && !c.app.Confirm("Write this change?", c.Diff) {
		return cli.Exit{Status: cli.StatusReview, Err: errors.New("nothing was written; that needs your word, at a terminal or with --yes")}
	}
	if err := draft.Save(); err != nil {
		return err
	}
	c.Written = true
	c.app.Notify("wrote " + catalog.File + "; `cordon verify` runs its checks, and an agent may once you grant this version (`cordon trust show`)")
	return nil
}

// finish prints the result, if there was a preview or no error.
func (c *change) finish(err error) error {
	if c.json && (err == nil || c.Diff != "" || c.DryRun != nil) {
		return errors.Join(err, c.app.JSON(c))
	}
	return err
}

func renameCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{Use: "rename [flags] ID NEW", Short: "Give a check another id", Args: cli.Arguments(2, 2), ValidArgsFunction: completeIDs(app, 1)}
	c := newChange(app, cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return c.finish(c.apply(func(d *verify.Draft) (err error) {
			d.Text, err = catalog.Set(d.Text, args[0], catalog.Fields{"id": args[1]})
			return err
		}))
	}
	return cmd
}

func removeCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{Use: "remove [flags] ID...", Aliases: []string{"rm"}, Short: "Take checks out of the catalog", Args: cli.Arguments(1, -1), ValidArgsFunction: completeIDs(app, -1)}
	c := newChange(app, cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		return c.finish(c.apply(func(d *verify.Draft) (err error) {
			for _, id := range args {
				if d.Text, err = catalog.Remove(d.Text, id); err != nil {
					return err
				}
			}
			app.Notify("with this change, neither `cordon verify` nor an agent can run " + termtext.List(args) + " as a check")
			return nil
		}))
	}
	return cmd
}
