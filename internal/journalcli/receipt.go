package journalcli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/journal"
	"cordon/internal/receipt"
	"cordon/internal/signkey"
	"cordon/runner"
)

// CompleteReceipt gives `cordon receipt` its commands.
func CompleteReceipt(app *cli.App, group *cobra.Command) {
	group.AddCommand(showCommand(app), exportCommand(app), verifyCommand(app), keyCommand(app))
}

// idCommand returns a command whose argument is an operation's id, or the start of one.
func idCommand(app *cli.App, name, short string, run func(*cobra.Command, *runner.Runner, journal.Sealed) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " [flags] ID", Short: short, Args: cli.Arguments(1, 1),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, _ string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
			r := app.Runner(runner.Config{})
			defer r.Close()
			if len(args) == 0 {
				recent, _ := r.Operations(cmd.Context(), 20) // a shell has no place for an error
				for _, record := range recent {
					ids = append(ids, record.ID)
				}
			}
			return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			r := app.Runner(runner.Config{})
			defer r.Close()
			sealed, err := r.Sealed(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return run(cmd, r, sealed)
		},
	}
}

func showCommand(app *cli.App) *cobra.Command {
	var asJSON *bool
	cmd := idCommand(app, "show", "Print an operation's record, and check its seal", func(_ *cobra.Command, _ *runner.Runner, s journal.Sealed) error {
		seal := struct {
			Verified bool   `json:"verified"`
			Problem  string `json:"problem,omitempty"`
		}{Verified: s.Integrity == nil}
		if !seal.Verified {
			seal.Problem = s.Integrity.Error()
		}
		text, err := json.Marshal(seal)
		if err != nil {
			return err
		}
		// An edit can leave a record ambiguous, and then only the seal is shown.
		whole := fmt.Appendf(nil, "%s,%s", s.Bytes[:len(s.Bytes)-1], text[1:])
		fields, err := receipt.Fields(whole)
		if err == nil {
			text = whole
		} else if !seal.Verified {
			fields, err = receipt.Fields(text)
		}
		if err == nil && *asJSON {
			err = app.JSON(json.RawMessage(text))
		} else if err == nil {
			err = app.Table(fields)
		}
		if s.Integrity != nil {
			return fmt.Errorf("this record fails verification: %w; `cordon journal verify` says more", s.Integrity)
		}
		return err
	})
	asJSON = cli.JSONFlag(cmd)
	return cmd
}

func exportCommand(app *cli.App) *cobra.Command {
	cmd := idCommand(app, "export", "Print an operation's record as a signed in-toto statement", func(cmd *cobra.Command, r *runner.Runner, s journal.Sealed) error {
		key, keyErr := r.SigningKey(cmd.Context())
		if keyErr != nil {
			return keyErr
		}
		envelope, err := receipt.Export(cmd.Context(), s, key)
		if err == nil {
			_, err = app.Stdout.Write(envelope)
		}
		return err
	})
	cmd.Example = "  cordon receipt export ID > receipt.json"
	cmd.Flags().Bool("json", false, "changes nothing, since an envelope is JSON")
	return cmd
}

func keyCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{
		Use: "key", Short: "Print the public key that checks this home's receipts", Args: cli.Arguments(0, 0),
		Example: "  cordon receipt key > signer.pem",
	}
	asJSON := cli.JSONFlag(cmd)
	earlier := cmd.Flags().Int("earlier", 0, "print the key that this home's journal had `N` restores ago")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *earlier < 0 {
			return cli.Usage(cmd, "--earlier takes a number from 0")
		}
		key, err := publicKey(cmd.Context(), app, *earlier)
		if err != nil {
			return err
		}
		if *asJSON {
			return app.JSON(map[string]string{"pem": key.PEM(), "fingerprint": key.Fingerprint()})
		}
		_, err = fmt.Fprint(app.Stdout, key.PEM())
		return err
	}
	return cmd
}

func publicKey(ctx context.Context, app *cli.App, restoresAgo int) (signkey.Public, error) {
	r := app.Runner(runner.Config{})
	defer r.Close()
	key, err := r.SigningKey(ctx)
	if err != nil {
		return signkey.Public{}, err
	}
	h, err := r.Home()
	if restoresAgo == 0 || err != nil {
		return key.Public(), err
	}
	keys := journal.EarlierKeys(ctx, h.Journal())
	if restoresAgo > len(keys) {
		return signkey.Public{}, fmt.Errorf("this home has no such key; `cordon journal verify` lists its restores, of which there are %d", len(keys))
	}
	return keys[len(keys)-restoresAgo], nil
}
