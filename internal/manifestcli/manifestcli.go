// Package manifestcli is `cordon manifest`. Only cordon-extra links it.
package manifestcli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/evidence"
	"cordon/internal/gitrepo"
	"cordon/internal/manifest"
	"cordon/internal/reason"
	"cordon/internal/rootfile"
	"cordon/runner"
)

// Complete gives cmd its help and its commands.
func Complete(app *cli.App, cmd *cobra.Command) {
	cmd.Long = cmd.Short + ".\nA manifest is JSON that says what a change is for, what evidence it rests on, and how to take it back."
	cmd.Example = "  cordon manifest init > change.json\n  cordon manifest validate change.json"
	cmd.AddCommand(initCommand(app),
		checkCommand(app, "validate", "Check a manifest, and the evidence that it cites", false),
		checkCommand(app, "summarize", "Check a manifest, and sum it up for a reviewer", true))
}

func initCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{Use: "init", Short: "Print a manifest to fill in, based on the current commit", Args: cli.Arguments(0, 0)}
	cli.JSONFlag(cmd) // it prints nothing else
	cmd.RunE = func(*cobra.Command, []string) error {
		h, w, err := app.Runner(runner.Config{}).Locate()
		if err != nil {
			return err
		}
		layout, err := gitrepo.Discover(w.Root, h.WorkspaceCache(w.Root))
		if err != nil {
			return err
		}
		_, commit := layout.Head()
		if commit == "" {
			app.Notify("found no commit here, so baseGitSha is zeros; fill it in")
		}
		return app.JSON(manifest.Template(commit, time.Now()))
	}
	return cmd
}

// verdict is the result in JSON.
type verdict struct {
	Valid  bool        `json:"valid"`
	Reason reason.Code `json:"reason,omitempty"` // that of the first problem
	manifest.Problems
	Summary *manifest.Summary `json:"summary,omitempty"`
}

func checkCommand(app *cli.App, name, short string, summarize bool) *cobra.Command {
	cmd := &cobra.Command{Use: name + " FILE", Short: short, Long: short + ". A FILE of - is stdin.", Args: cli.Arguments(1, 1)}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		checked := check(cmd.Context(), app, args[0])
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		v := verdict{Valid: len(checked.Listed) == 0, Problems: checked.Problems}
		if summarize {
			v.Summary = checked.Summary()
		}
		var err error
		if !v.Valid {
			v.Reason, err = v.Listed[0].Reason, invalid(app, args[0], v.Problems)
		}
		switch {
		case *asJSON:
			return errors.Join(err, app.JSON(v))
		case v.Summary != nil:
			return errors.Join(err, app.Table(rows(v.Summary)))
		case v.Valid:
			app.Printf("%s is valid\n", args[0])
		}
		return err
	}
	return cmd
}

func check(ctx context.Context, app *cli.App, name string) *manifest.Checked {
	var from io.Reader = app.Stdin
	if name != "-" {
		file, err := rootfile.OpenPath(name)
		if err != nil {
			problem := manifest.Problem{Path: "$", Reason: manifest.ErrUnreadable, Message: fmt.Sprintf("cannot be read: %v; name a file, or - for stdin", err)}
			return &manifest.Checked{Problems: manifest.Problems{Listed: []manifest.Problem{problem}}}
		}
		defer file.Close()
		from = file
	}
	r := app.Runner(runner.Config{})
	defer r.Close()
	return manifest.Check(from, func(id string) (evidence.Cited, error) {
		if err := ctx.Err(); err != nil {
			return evidence.Cited{}, err
		}
		app.Meter.Update("checking the evidence", 0, 0)
		return evidence.Cite(ctx, r, id)
	})
}

// invalid tells the user each problem.
func invalid(app *cli.App, name string, problems manifest.Problems) error {
	for _, p := range problems.Listed {
		app.Notify(fmt.Sprintf("%s: %s %s", p.Reason, p.Path, p.Message))
	}
	if problems.More > 0 {
		return fmt.Errorf("%s is not valid, and %d more problems are not shown", name, problems.More)
	}
	return fmt.Errorf("%s is not valid", name)
}

func rows(s *manifest.Summary) (rows [][]string) {
	add := func(label string, values ...string) {
		if len(values) == 0 {
			values = []string{"none"}
		}
		for _, value := range values {
			rows, label = append(rows, []string{label, value}), ""
		}
	}
	var bundles []string
	for _, b := range s.Evidence {
		state := "unresolved"
		if b.FirstPassSuccess {
			state = "verified, a first-pass success"
		} else if b.Resolved {
			state = "verified, no first-pass success"
		}
		bundles = append(bundles, b.ID+" ("+state+")")
	}
	add("iteration", s.Iteration)
	add("base", s.Base)
	add("changes", strconv.Itoa(s.Changes))
	add("authority", s.AuthorityLevels...)
	add("components", s.Components...)
	add("files", s.Files...)
	add("predicted regressions", s.PredictedRegressions...)
	add("validation steps", strconv.Itoa(s.ValidationSteps))
	add("evidence", bundles...)
	return rows
}
