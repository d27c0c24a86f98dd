// Package verifycli is the commands `cordon verify` and `cordon verifiers`. Only cordon-extra links it.
package verifycli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/journal"
	"cordon/internal/termtext"
	"cordon/internal/tomltext"
	"cordon/internal/verify"
	"cordon/internal/verify/catalog"
	"cordon/policy"
)

// runOptions are the flags of the commands that run checks.
type runOptions struct {
	verify.Options
	flags        policy.Flags
	junit, stage string
	tail         int
	json, yes    bool
}

const defaultTail = 40

func (o *runOptions) addFlags(app *cli.App, cmd *cobra.Command) {
	app.AddBoxFlags(cmd, &o.flags)
	f := cmd.Flags()
	f.Lookup("timeout").Usage = "end a check after `DURATION`, if its own timeout is longer"
	f.Lookup("engine").Usage = "use `ENGINE`: native, oci, docker or containerd"
	f.BoolVar(&o.json, "json", false, "print the result as one JSON object")
	f.IntVar(&o.tail, "tail", defaultTail, "show the last `N` lines of a failed check's output")
	f.BoolVarP(&o.yes, "yes", "y", false, `answer yes to an "ask" rule`)
}

func (o *runOptions) check(cmd *cobra.Command) error {
	if o.Timeout = o.flags.Timeout; o.tail < 0 {
		return cli.Usage(cmd, "--tail must not be negative")
	}
	if err := cli.CheckBoxFlags(cmd, o.flags); err != nil {
		return err
	} else if err := o.flags.Check(); err != nil {
		return cli.Usage(cmd, "%v", err)
	}
	return nil
}

// CompleteVerify gives `cordon verify` its flags and its work.
func CompleteVerify(app *cli.App, cmd *cobra.Command) {
	cmd.Use, cmd.ValidArgsFunction = "verify [flags] [ID...]", completeIDs(app, -1)
	cmd.Long = `Run the checks in .cordon/verifiers.toml, each in a sandbox of its own, and judge them on this machine.
With no ID and no --tag, all of them run. To write the catalog, see ` + "`cordon verifiers`" + `.

The exit status is 0 if all passed, 1 if one failed, and otherwise 3 if one could not be measured.`
	cmd.Example = "  cordon verify\n  cordon verify go-test solver-time\n  cordon verify --tag test --junit report.xml"
	var o runOptions
	o.addFlags(app, cmd)
	f := cmd.Flags()
	f.StringSliceVarP(&o.Tags, "tag", "t", nil, "also select the checks with this `TAG`")
	f.StringVar(&o.junit, "junit", "", "print JUnit XML, or write it to a `FILE` that follows")
	f.Lookup("junit").NoOptDefVal = toStdout
	app.StageFlag(cmd, &o.stage)
	f.Lookup("stage").Usage = "check the open stage, or the one with this `ID`, by the workspace's catalog and references"
	list := f.BoolP("list", "l", false, "list the selected checks, and run none")
	_ = cmd.RegisterFlagCompletionFunc("tag", completeTags(app))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o.IDs = o.takeJUnitFile(app.Args, args)
		switch {
		case f.Changed("tag") && len(o.Tags) == 0:
			return cli.Usage(cmd, "--tag is empty")
		case f.Changed("junit") && o.junit == "":
			return cli.Usage(cmd, "--junit= names no file")
		case f.Changed("stage") && o.stage == "":
			return cli.Usage(cmd, "--stage is empty")
		case *list && o.junit != "":
			return cli.Usage(cmd, "--list runs nothing, so it has no --junit")
		case o.json && o.junit == toStdout:
			return cli.Usage(cmd, "--json and --junit would share stdout; give a file, as in --junit report.xml")
		case *list:
			return listChecks(app, o.IDs, o.Tags, o.json)
		}
		return runChecks(app, cmd, &o)
	}
}

func runChecks(app *cli.App, cmd *cobra.Command, o *runOptions) error {
	if err := o.check(cmd); err != nil {
		return err
	}
	s := newSession(cmd.Context(), app, o)
	defer s.close()
	writeJUnit, err := junitWriter(app, s.runner, o.junit)
	if err != nil {
		return cli.Usage(cmd, "--junit: %v", err)
	}
	summary, err := s.run()
	if err != nil {
		summary = verify.NotRun(err)
	}
	printErr := errors.Join(writeJUnit(summary), s.printSummary(summary))
	if _, unknown := errors.AsType[*catalog.UnknownError](err); unknown {
		return usageIfUnknown(err)
	}
	return exitFor(summary.Verdict, errors.Join(err, printErr))
}

func (s *session) run() (*verify.Summary, error) {
	project, err := verify.Open(s.runner)
	if err != nil {
		return nil, err
	}
	if s.stage != "" {
		info, err := s.runner.FindStage(s.ctx, s.stage, true)
		if err != nil {
			return nil, err
		}
		s.Stage = info.ID
		s.app.Notify(fmt.Sprintf("checking stage %s, which was opened %s ago", info.ID, tomltext.FormatDuration(time.Since(info.Created).Round(time.Second))))
	}
	return project.Run(s.ctx, s.Options)
}

func (s *session) printSummary(summary *verify.Summary) error {
	if len(summary.Changed) > 0 {
		s.app.Notify("changed while the checks ran, which were judged by the earlier content: " + termtext.List(summary.Changed) +
			"; review that before the next run, or keep such files in .cordon/, which no step can write")
	}
	if s.json {
		return s.app.JSON(summary)
	} else if summary.Error != "" {
		return nil
	}
	line := fmt.Sprintf("%d passed, %d failed, %d not measured", summary.Passed, summary.Failed, summary.Unmeasured)
	if summary.Stage != "" {
		line += "; stage " + summary.Stage
	}
	_, err := fmt.Fprintf(s.text, "%s; session %s\n", line, summary.Session)
	return err
}

func exitFor(verdict journal.Verdict, err error) error {
	switch {
	case verdict == journal.CheckFailed:
		return cli.Exit{Status: 1, Err: err}
	case verdict != journal.CheckPassed || err != nil:
		return cli.Exit{Status: cli.StatusReview, Err: err}
	}
	return nil
}

func usageIfUnknown(err error) error {
	if _, unknown := errors.AsType[*catalog.UnknownError](err); unknown {
		return cli.Exit{Status: 2, Err: fmt.Errorf("%w; `cordon verifiers list` shows them", err)}
	}
	return err
}
