// Package backupcli is `cordon backup` and `cordon reset`. Only cordon-extra links it.
package backupcli

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/backup"
	"cordon/internal/cli"
	"cordon/internal/forward"
	"cordon/internal/home"
	"cordon/internal/journal"
	"cordon/internal/journalcli"
	"cordon/internal/reset"
	"cordon/internal/workspace"
	"cordon/runner"
)

// Complete gives `cordon backup` its commands.
func Complete(app *cli.App, group *cobra.Command) {
	group.Long = `A backup holds memory, conversations, the journal, evidence, artifacts and feedback. It is not encrypted.
It never holds credentials, trust grants, configuration or the signing key.`
	group.Example = "  cordon backup create /mnt/backups/monday\n  cordon backup restore /mnt/backups/monday ~/cordon-restored"
	group.AddCommand(createCommand(app), verifyCommand(app), restoreCommand(app))
}

// report is the result of a command. JSON shows its fields.
type report interface {
	rows() [][]string
	summary() backup.Summary
}

// command returns one that takes directories, and prints what run returns.
func command(app *cli.App, cmd *cobra.Command, keyUsage string, run func(context.Context, backup.Options, []string) (report, error)) *cobra.Command {
	asJSON, key := cli.JSONFlag(cmd), cmd.Flags().String("key", "", keyUsage+" `KEY`: a public key's PEM file, or its fingerprint")
	cmd.ValidArgsFunction = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o, err := options(app, cmd)
		if err == nil && cmd.Flags().Changed("key") {
			o.Key, err = fingerprint(app, cmd, *key)
		}
		if err != nil {
			return err
		}
		var result report
		err = cli.Interruptible(cmd.Context(), func(ctx context.Context) (err error) {
			result, err = run(ctx, o, args)
			return err
		})
		if err == nil && *asJSON {
			err = app.JSON(result)
		} else if err == nil {
			err = app.Table(result.rows())
		}
		if err != nil {
			return err
		}
		return judge(result.summary())
	}
	return cmd
}

func options(app *cli.App, cmd *cobra.Command) (o backup.Options, err error) {
	// A restore that was cut off must not stand in the way of the next one.
	o.Home, err = app.Runner(runner.Config{}).Home()
	if err != nil && (cmd.Name() == "create" || !errors.Is(err, home.ErrIncomplete)) {
		return o, err
	}
	o.Progress = journalcli.Patient(app)
	known, _ := workspace.All(o.Home) // a damaged pin is no reason to have no backup
	for _, state := range known {
		o.Workspaces = append(o.Workspaces, state.Root)
	}
	named := cmd.Flag("workspace").Value.String()
	cwd, err := os.Getwd()
	if err != nil && named == "" { // as under `sudo -u`; no step can start there either
		return o, nil
	} else if err != nil {
		return o, fmt.Errorf("find the current directory: %w; change to one that you may enter", err)
	}
	w, err := workspace.Find(cwd, named)
	if err == nil && w.Check(o.Home, runner.ManagedDir) == nil {
		o.Workspaces = append(o.Workspaces, w.Root)
	}
	return o, err
}

func fingerprint(app *cli.App, cmd *cobra.Command, text string) (string, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	if digits, named := strings.CutPrefix(lower, "sha256:"); named {
		if raw, err := hex.DecodeString(digits); err != nil || len(raw) != 32 {
			return "", cli.Usage(cmd, "a fingerprint is sha256: and 64 hexadecimal digits")
		}
		return lower, nil
	}
	key, err := journalcli.ReadKey(app, text)
	if err != nil {
		return "", err
	}
	return key.Fingerprint(), nil
}

func createCommand(app *cli.App) *cobra.Command {
	return command(app, &cobra.Command{
		Use: "create [flags] DEST", Short: "Copy what cannot be made again into a new directory", Args: cli.Arguments(1, 1),
		Long: `Copy memory, conversations, the journal, evidence, artifacts and feedback into a new directory,
outside Cordon's home and any workspace. Steps and chats may go on meanwhile.
The exit status is 3 if something in the home is damaged. The backup then holds all the rest.`,
	}, "trust a journal whose private key is lost, if it was signed by", func(ctx context.Context, o backup.Options, args []string) (report, error) {
		s, err := backup.Create(ctx, args[0], o)
		return created{s, leftOut(), reset.Unapplied(o.Home)}, err
	})
}

const pinUsage = "refuse a backup that was not signed by"

func verifyCommand(app *cli.App) *cobra.Command {
	return command(app, &cobra.Command{
		Use: "verify [flags] BACKUP", Short: "Check that a backup can be restored", Args: cli.Arguments(1, 1),
		Long: `Make every check that a restore makes, and change nothing.
The exit status is 1 if it cannot be restored, and 3 if it can, but lacks something that was damaged when it was made.`,
	}, pinUsage, func(ctx context.Context, o backup.Options, args []string) (report, error) {
		s, err := backup.Verify(ctx, args[0], o)
		if err == nil {
			doubt(app, s, o.Key, ownKeys(ctx, o))
		}
		return verified{s}, err
	})
}

func restoreCommand(app *cli.App) *cobra.Command {
	return command(app, &cobra.Command{
		Use: "restore [flags] BACKUP DEST", Short: "Make a new home from a backup", Args: cli.Arguments(2, 2),
		Long: `Check a backup, and make a home of it in a new directory. Nothing is overwritten. Its journal goes on under a new key.
The exit status is 3 if the backup lacks something that was damaged when it was made.`,
	}, pinUsage, func(ctx context.Context, o backup.Options, args []string) (report, error) {
		managed, err := runner.ManagedPolicy()
		if err != nil {
			return nil, err
		}
		var unsent error
		o.Witness = func(event journal.Event) {
			if unsent == nil {
				unsent = forward.Send(managed.Journal.Forward, event)
			}
		}
		own := ownKeys(ctx, o) // now, since the restore may make this very home
		r, err := backup.Restore(ctx, args[0], args[1], o)
		if err != nil {
			return nil, err
		} else if unsent != nil {
			app.Notify("the restore is in the journal, but was not forwarded: " + unsent.Error())
		}
		if doubt(app, r.Summary, o.Key, own); r.Home != o.Home.Data {
			app.Notify("to use it, set CORDON_HOME to " + r.Home)
		}
		app.Notify("configuration, logins, images and trust grants are in no backup, so set those up again")
		return restored{r}, nil
	})
}
