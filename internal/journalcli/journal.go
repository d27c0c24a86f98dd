package journalcli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/journal"
	"cordon/runner"
)

// CompleteJournal gives `cordon journal` its commands.
func CompleteJournal(app *cli.App, group *cobra.Command) {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Find records that were edited, removed, inserted or reordered",
		Long: `Check every record against the hash chain, and the chain against its signed head.
A return to an earlier copy, or a rewrite by the key's holder, shows only against a head that was kept elsewhere.
The exit status is 1 for a finding, and 3 if retention has pruned all that the saved heads could be compared with.`,
		Example: "  cordon journal verify > saved.txt\n  cordon journal verify --head saved.txt\n  journalctl -t cordon _UID=1000 -o cat | cordon journal verify --head -",
		Args:    cli.Arguments(0, 0),
	}
	asJSON, readKey := cli.JSONFlag(cmd), keyFlag(app, cmd)
	heads := cmd.Flags().String("head", "", "also compare with each saved head in `FILE`, such as a log, or with one given in its place")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		key, err := readKey()
		if err != nil {
			return err
		}
		r := app.Runner(runner.Config{})
		defer r.Close()
		var report journal.Audited
		verify := func(saved io.Reader) (err error) {
			report, err = r.VerifyJournal(cmd.Context(), journal.Audit{Key: key, Saved: saved, Progress: Patient(app)})
			return err
		}
		switch {
		case !cmd.Flags().Changed("head"):
			err = verify(nil)
		case strings.HasPrefix(*heads, "cordon-head-v"):
			err = verify(strings.NewReader(*heads))
		default:
			err = withText(app, *heads, verify)
		}
		if err != nil {
			return err
		}
		verdict := judge(report)
		if *asJSON {
			err = app.JSON(struct {
				OK bool `json:"ok"`
				journal.Audited
			}{verdict == nil, report})
		} else {
			err = printAudit(app, report)
		}
		if err != nil {
			return err
		}
		return verdict
	}
	group.AddCommand(cmd)
}

// Patient shows progress only once the work has proved long.
func Patient(app *cli.App) func(string, int64, int64) {
	start := time.Now()
	return func(stage string, done, total int64) {
		if time.Since(start) > time.Second/2 {
			app.Meter.Update(stage, done, total)
		}
	}
}

func judge(report journal.Audited) error {
	switch {
	case report.FaultCount > 0:
		return errors.New("the journal fails verification; keep a copy of it and of its -wal file before you change anything")
	case report.HeadsPruned > 0 && report.HeadsMatched == 0:
		return cli.Exit{Status: cli.StatusReview, Err: errors.New("every saved head is older than the oldest record; check that retention explains that, or give a later head")}
	}
	return nil
}

func printAudit(app *cli.App, report journal.Audited) error {
	var rows [][]string
	add := func(when bool, name, format string, args ...any) {
		if when {
			rows = append(rows, []string{name, fmt.Sprintf(format, args...)})
		}
	}
	for _, f := range report.Faults {
		add(true, string(f.Problem), "%s", f.Detail)
	}
	unlisted := report.FaultCount - int64(len(report.Faults))
	if add(unlisted > 0, "more", "%d further findings", unlisted); report.FaultCount > 0 {
		return app.Table(rows)
	}
	add(report.Head == "", "intact", "there is no journal yet")
	add(report.Head != "", "intact", "%d operations", report.Operations)
	if report.Oldest != nil {
		add(true, "oldest", "%s", report.Oldest.Local().Format(time.DateTime))
	}
	add(report.Migrated > 0, "migrated", "%d were written unsigned, and sealed as they were found at the upgrade", report.Migrated)
	add(report.Pruned > 0, "pruned", "%d earlier links, by retention", report.Pruned)
	for _, r := range report.Restores {
		add(true, "restored", "%s; up to link %d, the key was %s", r.Time.Local().Format(time.DateTime), r.Link, r.Key)
	}
	add(report.HeadsMatched+report.HeadsPruned > 0, "saved", "%d heads match, and %d are older than the oldest record", report.HeadsMatched, report.HeadsPruned)
	add(report.Head != "", "key", "%s", report.Key)
	add(report.Head != "", "head", "%s", report.Head)
	return app.Table(rows)
}
