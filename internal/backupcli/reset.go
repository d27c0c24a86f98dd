package backupcli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/console"
	"cordon/internal/journalcli"
	"cordon/internal/reset"
	"cordon/internal/termtext"
	"cordon/runner"
	"cordon/sandbox/native"
)

type resetting struct {
	*cli.App
	asJSON      *bool
	yes, dryRun bool
	keep        []string
}

// CompleteReset makes cmd `cordon reset`.
func CompleteReset(app *cli.App, cmd *cobra.Command) {
	names := reset.Names()
	cmd.Use = "reset [flags] [PART...]"
	cmd.Long = `Show what Cordon has stored, ask, and delete it: all of it, or only the parts that you name.
Configuration, logins, what ` + "`cordon setup --remove`" + ` needs, and files that Cordon did not make always stay.
Nothing is deleted while a step, an agent or a chat uses the home.

The parts are ` + strings.Join(names[:8], ", ") + ",\n" + strings.Join(names[8:], ", ") + "."
	cmd.Example = "  cordon reset --dry-run\n  cordon reset cache images\n  cordon reset --keep memory,journal --yes"
	r := &resetting{App: app, asJSON: cli.JSONFlag(cmd)}
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "delete without asking")
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "only show what would be deleted")
	cmd.Flags().StringSliceVar(&r.keep, "keep", nil, "leave these `PARTS` as they are")
	cmd.ValidArgsFunction = cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)
	_ = cmd.RegisterFlagCompletionFunc("keep", cmd.ValidArgsFunction)
	cmd.RunE = func(cmd *cobra.Command, only []string) error {
		if cmd.Flags().Changed("keep") && len(r.keep) == 0 { // as from a variable that is not set
			return cli.Usage(cmd, "--keep names no part")
		} else if cmd.Flags().Changed("workspace") {
			return cli.Usage(cmd, "a reset is of every workspace's data, so it takes no --workspace")
		}
		for _, name := range slices.Concat(only, r.keep) {
			if !slices.Contains(names, name) {
				return cli.Usage(cmd, "there is no part %q; the parts are %s", name, strings.Join(names, ", "))
			}
		}
		return cli.Interruptible(cmd.Context(), func(ctx context.Context) error { return r.run(ctx, cmd, only) })
	}
}

func (r *resetting) run(ctx context.Context, cmd *cobra.Command, only []string) (err error) {
	o := reset.Options{Only: only, Keep: r.keep, Notify: r.Notify, Progress: journalcli.Patient(r.App), SweepTrial: native.Engine{Init: cli.GuestInit()}.Sweep}
	if o.Home, err = r.Runner(runner.Config{}).Home(); err != nil {
		return err
	} else if o.Managed, err = runner.ManagedPolicy(); err != nil {
		return err
	}
	plan, err := reset.Preview(ctx, o)
	if err != nil {
		return err
	}
	deletes := !r.dryRun && len(plan.Parts) > 0
	if deletes {
		err = reset.Idle(o.Home)
	}
	if err == nil && !*r.asJSON {
		err = r.preview(plan, o.Home.Data)
	}
	if err == nil && deletes && !r.yes {
		err = r.ask(ctx, cmd, plan, o.Home.Data)
	}
	if err == nil && deletes {
		err = reset.Apply(ctx, o, plan)
	}
	switch {
	case err != nil:
	case *r.asJSON:
		err = r.JSON(struct {
			Deleted bool `json:"deleted"`
			reset.Plan
		}{deletes, plan})
	case deletes:
		r.Printf("deleted %s, %s\n", count(plan.Files, "file"), size(plan.Bytes))
	}
	return err
}

func (r *resetting) preview(plan reset.Plan, dir string) error {
	if len(plan.Parts) == 0 {
		r.Printf("there is nothing to delete in %s\n", dir)
	} else {
		r.Printf("to delete in %s:\n\n", dir)
		rows := [][]string{{"PART", "FILES", "SIZE", "HOLDS"}}
		for _, p := range plan.Parts {
			rows = append(rows, []string{p.Name, fmt.Sprint(p.Files), size(p.Bytes), p.What})
			for _, w := range p.Unapplied {
				rows = append(rows, []string{"", "", "", "UNAPPLIED: " + w.What})
			}
		}
		if err := r.Table(append(rows, []string{"total", fmt.Sprint(plan.Files), size(plan.Bytes)}, nil)); err != nil {
			return err
		}
	}
	for _, kept := range plan.Kept {
		r.Printf("%s stays: %s\n", kept.Path, kept.Reason)
	}
	for _, note := range plan.Notes {
		r.Printf("%s\n", note)
	}
	return nil
}

func (r *resetting) ask(ctx context.Context, cmd *cobra.Command, plan reset.Plan, dir string) error {
	// The preview is on stdout, so whoever answers must have seen that.
	if *r.asJSON || !console.IsTerminal(r.Stdin) || !console.IsTerminal(r.Stdout) || !console.IsTerminal(r.Stderr) {
		return cli.Usage(cmd, "nothing was deleted, because there is nobody to ask; add --yes to delete, or --dry-run to look")
	}
	question := fmt.Sprintf("delete these %s in %s for good", count(plan.Files, "file"), termtext.Line(dir))
	if slices.ContainsFunc(plan.Parts, func(p reset.Part) bool { return p.Unapplied != nil }) {
		question += ", with work that was never applied"
	}
	agreed, err := console.Agree(ctx, r.Stdin, r.Stderr, question+"?")
	if err == nil && !agreed {
		err = errors.New("nothing was deleted")
	}
	return err
}
