package journalcli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/evidence"
	"cordon/internal/journal"
	"cordon/runner"
)

// CompleteEvidence gives `cordon evidence` its commands.
func CompleteEvidence(app *cli.App, group *cobra.Command) {
	group.AddCommand(buildCommand(app), inspectCommand(app), listCommand(app))
}

func bundleStore(app *cli.App) (evidence.Store, error) {
	h, err := app.Runner(runner.Config{}).Home()
	return evidence.Store(h.Evidence()), err
}

func buildCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "build --run ID | --session ID | --stage ID",
		Short: "Gather the records of a run, a session or a stage into a signed bundle",
		Long: `Gather records, their signed receipts and their findings into a directory in Cordon's home.
Building it again gives the same bytes. The exit status is 0 however the runs ended, and 3 if a record fails verification.`,
		Example: "  cordon evidence build --session \"$(cordon verify --json | jq -r .session)\"",
		Args:    cli.Arguments(0, 0),
	}
	asJSON := cli.JSONFlag(cmd)
	cmd.Flags().String(string(evidence.Run), "", "take the operation whose id is, or starts with, `ID`")
	cmd.Flags().String(string(evidence.Session), "", "take the operations of the session whose id is, or starts with, `ID`, such as one call of verify")
	cmd.Flags().String(string(evidence.Stage), "", "take the operations of the stage whose id is, or starts with, `ID`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		var sources []evidence.Source
		for _, kind := range []evidence.Kind{evidence.Run, evidence.Session, evidence.Stage} {
			if flag := cmd.Flag(string(kind)); flag.Changed {
				sources = append(sources, evidence.Source{Kind: kind, ID: flag.Value.String()})
			}
		}
		if len(sources) != 1 || sources[0].ID == "" {
			return cli.Usage(cmd, "give an id to one of --run, --session and --stage")
		}
		built, err := buildBundle(cmd, app, sources[0])
		if err != nil {
			return err
		}
		if err := built.print(app, *asJSON); err != nil || !slices.Contains(built.Tags, journal.TagReceiptIntegrity) {
			return err
		}
		return cli.Exit{Status: cli.StatusReview, Err: errors.New("the bundle leaves out what fails verification; `cordon journal verify` says more")}
	}
	return cmd
}

func buildBundle(cmd *cobra.Command, app *cli.App, source evidence.Source) (inspection, error) {
	r := app.Runner(runner.Config{})
	defer r.Close()
	bundle, signer, err := evidence.Make(cmd.Context(), r, source, Patient(app))
	if err != nil {
		return inspection{}, err
	}
	store, err := bundleStore(app)
	return inspection{ID: bundle.ID, Status: "verified", Path: store.Dir(bundle.ID), Signer: signer.Fingerprint(), Report: &bundle.Report}, err
}
