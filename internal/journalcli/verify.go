package journalcli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/journal"
	"cordon/internal/receipt"
	"cordon/internal/signkey"
	"cordon/internal/stage"
	"cordon/runner"
)

// verification is what `receipt verify --json` prints. A receipt that is invalid shows nothing of its content.
type verification struct {
	OK       bool              `json:"ok"`
	Status   string            `json:"status"` // verified, unknown_signer, mismatch or invalid
	Error    string            `json:"error,omitempty"`
	Signer   string            `json:"signer,omitempty"`
	Matched  []string          `json:"matched,omitempty"` // what was compared with the record
	Subjects []receipt.Subject `json:"subjects,omitempty"`
	Record   json.RawMessage   `json:"record,omitempty"`

	fields [][]string
}

// expectation is something that the user says a record is about.
type expectation struct {
	name  string
	check func(journal.Record) error
}

func verifyCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify [flags] FILE [-- CMD...]",
		Short: "Check an exported receipt, on any machine",
		Long: `Check that a receipt is unchanged and that the expected key signed it, and print its record.
With a command, also check that the receipt is for exactly those arguments. Nothing is run or created.
The exit status is 0 if it is verified, whatever the step's outcome, and 1 if it is not.
It is 3 if the receipt is intact but, without --key, its signer is not this home's key.`,
		Example: "  cordon receipt verify receipt.json --key signer.pem -- make test",
		Args:    cli.Arguments(1, -1),
	}
	asJSON, readKey := cli.JSONFlag(cmd), keyFlag(app, cmd)
	dir := cmd.Flags().String("sources", "", "also check that the step saw the files in `DIR`, those that Git ignores aside")
	_ = cmd.MarkFlagDirname("sources")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var expected []expectation
		if dash := cmd.ArgsLenAtDash(); len(args) > 1 && dash != 1 || len(args) == 1 && dash == 1 {
			return cli.Usage(cmd, "give one file, and then any command after --")
		} else if len(args) > 1 {
			expected = append(expected, expectation{"command", func(r journal.Record) error {
				if r.ArgsHash != journal.Hash(args[1:]...) {
					return errors.New("it is for another command; every argument must be the same")
				}
				return nil
			}})
		}
		if cmd.Flags().Changed("sources") {
			expected = append(expected, expectation{"sources", func(r journal.Record) error { return checkSources(cmd.Context(), app, r, *dir) }})
		}
		key, err := readKey()
		if err != nil {
			return err
		}
		var v verification
		status := 1
		if err = v.check(cmd.Context(), app, args[0], key, expected); err != nil {
			err = fmt.Errorf("%s is not verified: %w", args[0], err)
			v.Error = err.Error()
		}
		if v.Status == "unknown_signer" {
			status = cli.StatusReview
		}
		if printErr := v.print(app, *asJSON); err == nil {
			return printErr
		}
		return cli.Exit{Status: status, Err: err}
	}
	return cmd
}

func (v *verification) check(ctx context.Context, app *cli.App, file string, key *signkey.Public, expected []expectation) error {
	v.Status = "invalid"
	var opened receipt.Opened
	err := withText(app, file, func(text io.Reader) (err error) {
		opened, err = receipt.Open(ctx, text)
		return err
	})
	if err != nil {
		return err
	}
	if v.Signer = opened.Signer.Fingerprint(); key != nil && *key != opened.Signer {
		return fmt.Errorf("it was signed by the key %s, not by the given %s", v.Signer, key.Fingerprint())
	}
	if v.fields, err = receipt.Fields(opened.Bytes); err != nil {
		return err
	}
	v.Status, v.Subjects, v.Record = "mismatch", opened.Subjects, opened.Bytes
	for _, e := range expected {
		if err := e.check(opened.Record); err != nil {
			return err
		}
		v.Matched = append(v.Matched, e.name)
	}
	if !trusted(ctx, app, key, opened.Signer) {
		v.Status = "unknown_signer"
		return fmt.Errorf("it is intact, but anyone could have made its key, %s; get the output of `cordon receipt key` from the signer, "+
			"in a way that you trust, and name that file with --key", v.Signer)
	}
	v.OK, v.Status = true, "verified"
	return nil
}

func checkSources(ctx context.Context, app *cli.App, r journal.Record, dir string) error {
	if r.Content == nil {
		return errors.New("it binds no files, since it is neither a verifier's nor a stage's")
	}
	sources, err := stage.Sources(ctx, cmp.Or(dir, "."), app.Meter.Update)
	if err == nil && sources != r.Content.Sources {
		return fmt.Errorf("the step saw other sources than those in %s; compare with a clean checkout, with no hidden or new files", dir)
	}
	return err
}

// trusted reports whether signer is the given key, or without one a key that this home has or had.
func trusted(ctx context.Context, app *cli.App, given *signkey.Public, signer signkey.Public) bool {
	if given != nil {
		return *given == signer
	}
	h, err := app.Runner(runner.Config{}).Home()
	return err == nil && journal.IsOwn(ctx, h.Journal(), signer)
}

func (v *verification) print(app *cli.App, asJSON bool) error {
	if asJSON {
		return app.JSON(v)
	} else if v.Record == nil {
		return nil
	}
	rows := [][]string{{"status", v.Status}, {"signer", v.Signer}}
	for _, name := range v.Matched {
		rows = append(rows, []string{"matched", name})
	}
	// Set apart, because the signer chose these names.
	for _, field := range v.fields {
		rows = append(rows, []string{"  " + field[0], field[1]})
	}
	return app.Table(rows)
}
