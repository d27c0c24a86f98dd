package verifycli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/termtext"
	"cordon/internal/tomltext"
	"cordon/internal/verify"
	"cordon/internal/verify/catalog"
	"cordon/runner"
)

// CompleteVerifiers gives `cordon verifiers` its commands.
func CompleteVerifiers(app *cli.App, group *cobra.Command) {
	group.Long = `Write and inspect .cordon/verifiers.toml, the checks that ` + "`cordon verify`" + ` runs.
A command that changes it shows the change first, and writes only with your word: at a terminal, or with --yes.`
	group.Example = "  cordon verifiers author\n  cordon verifiers add smoke -- ./scripts/smoke.sh --quick"
	group.AddCommand(authorCommand(app), addCommand(app), editCommand(app), renameCommand(app), removeCommand(app),
		listCommand(app), validateCommand(app), baselineCommand(app), dryRunCommand(app))
}

// listed is a check as --json lists it.
type listed struct {
	ID          string            `json:"id"`
	Description string            `json:"description"`
	Command     []string          `json:"command"`
	Kind        string            `json:"kind"`
	Dir         string            `json:"cwd"`
	Timeout     string            `json:"timeout"`
	Tags        []string          `json:"tags"`
	Reference   string            `json:"reference,omitempty"`
	Tolerance   catalog.Tolerance `json:"tolerance,omitzero"`
	Budget      string            `json:"budget,omitempty"`
	Baseline    string            `json:"baseline,omitempty"`
}

func listCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the checks", Args: cli.Arguments(0, 0)}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error { return listChecks(app, nil, nil, *asJSON) }
	return cmd
}

func listChecks(app *cli.App, ids, tags []string, asJSON bool) error {
	project, err := verify.Open(app.Runner(runner.Config{}))
	if err != nil {
		return err
	}
	checks, err := project.Select(ids, tags)
	if err != nil {
		return usageIfUnknown(err)
	}
	all, rows := []listed{}, [][]string{{"ID", "KIND", "TAGS", "COMMAND", "DESCRIPTION"}}
	for _, c := range checks {
		l := listed{c.ID, c.Description, c.Command, c.Kind, c.Dir, tomltext.FormatDuration(c.Timeout), append([]string{}, c.Tags...), c.Reference, c.Tolerance, "", c.Baseline}
		if c.Budget > 0 {
			l.Budget = tomltext.FormatDuration(c.Budget)
		}
		all, rows = append(all, l), append(rows, []string{c.ID, c.Kind, strings.Join(c.Tags, ","), c.CommandLine(), c.Description})
	}
	if asJSON {
		return app.JSON(all)
	}
	return app.Table(rows)
}

// validated is what `verifiers validate --json` prints.
type validated struct {
	File         string            `json:"file"`
	OK           bool              `json:"ok"`
	Error        string            `json:"error,omitempty"`
	Line         int               `json:"line,omitempty"`
	Field        string            `json:"field,omitempty"`
	Checks       int               `json:"checks"`
	Unmeasurable map[string]string `json:"unmeasurable"` // why, by id
}

func validateCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{
		Use: "validate", Short: "Check the catalog, its references and its baselines, and run nothing", Args: cli.Arguments(0, 0),
		Long: `Read the catalog, its references and its baselines as a run would.
The exit status is 0 if all are sound, 1 if the catalog is not or no output can match a reference, and 3 if a check could not be measured.`,
	}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		result := validated{File: catalog.File, Unmeasurable: map[string]string{}}
		var problems map[string]error
		project, err := verify.Open(app.Runner(runner.Config{}))
		if err == nil {
			problems, err = project.Validate()
		}
		if fault, ok := errors.AsType[*catalog.Error](err); ok {
			result.Line, result.Field = fault.Line, fault.Field
		}
		if err != nil {
			result.Error = err.Error()
		} else {
			result.OK, result.Checks = len(problems) == 0, len(project.Checks)
			for _, c := range project.Checks {
				if problem := problems[c.ID]; problem != nil {
					result.Unmeasurable[c.ID], err = problem.Error(), cli.Exit{Status: cli.StatusReview}
					app.Notify(fmt.Sprintf("%s could not be measured: %v", c.ID, problem))
				}
			}
		}
		if *asJSON {
			return errors.Join(err, app.JSON(result))
		} else if result.Error == "" {
			app.Printf("%s is valid, with %s\n", catalog.File, count(result.Checks))
		}
		return err
	}
	return cmd
}

func count(checks int) string {
	if checks == 1 {
		return "1 check"
	}
	return fmt.Sprintf("%d checks", checks)
}

func dryRunCommand(app *cli.App) *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use: "dry-run [flags] ID", Short: "Try one check in the sandbox, exactly as `cordon verify ID` does",
		Args: cli.Arguments(1, 1), ValidArgsFunction: completeIDs(app, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			o.IDs = args
			return runChecks(app, cmd, &o)
		},
	}
	o.addFlags(app, cmd)
	return cmd
}

func baselineCommand(app *cli.App) *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use: "baseline [flags] ID", Short: "Run a perf-budget check once, and save its time as the baseline",
		Long: `Run a perf-budget check once in the sandbox, and write its wall time to the check's baseline file.
If the command does not succeed, nothing is written. No file but an earlier baseline is ever replaced.`,
		Args: cli.Arguments(1, 1), ValidArgsFunction: completeIDs(app, 1),
	}
	o.addFlags(app, cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := o.check(cmd); err != nil {
			return err
		}
		s := newSession(cmd.Context(), app, &o)
		defer s.close()
		project, err := verify.Open(s.runner)
		if err != nil {
			return err
		}
		b, err := project.RecordBaseline(s.ctx, args[0], o.Options)
		if err != nil {
			return usageIfUnknown(err)
		}
		if b.Recorded {
			s.stopped(&b.Run)
			was := ""
			if b.PreviousMS > 0 {
				was = "was " + verify.Duration(b.PreviousMS) + ", "
			}
			fmt.Fprintf(s.text, "recorded %s in %s (%sreceipt %s)\n", verify.Duration(b.WallTimeMS), termtext.Line(b.File), was, b.Run.Receipt)
		} else {
			s.finished(&b.Run)
			err = exitFor(b.Run.Verdict, errors.New("no baseline was recorded"))
		}
		if o.json {
			return errors.Join(err, app.JSON(b))
		}
		return err
	}
	return cmd
}
