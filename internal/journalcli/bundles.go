package journalcli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/evidence"
	"cordon/internal/signkey"
)

// inspection is what --json prints of a bundle. One that is invalid shows nothing of its content.
type inspection struct {
	ID     string `json:"id"`
	Status string `json:"status"` // verified, unknown_signer, newer or invalid
	Error  string `json:"error,omitempty"`
	Path   string `json:"path"`
	Signer string `json:"signer,omitempty"`
	*evidence.Report
}

// judge takes the result of opening a bundle. Whoever alters one can sign it again, so only the trusted key's word counts.
func (i *inspection) judge(report evidence.Report, signer signkey.Public, err error, trusted bool) {
	switch {
	case errors.Is(err, evidence.ErrNewer):
		i.Status, i.Error = "newer", err.Error()
	case err != nil:
		i.Status, i.Error = "invalid", err.Error()+"; build it again, or get another copy"
	case trusted:
		i.ID, i.Status, i.Signer, i.Report = report.ID, "verified", signer.Fingerprint(), &report
	default:
		i.Status, i.Signer = "unknown_signer", signer.Fingerprint()
		i.Error = "anyone could have made the key that signed it, " + i.Signer +
			"; get the output of `cordon receipt key` from the signer, in a way that you trust, and name that file with --key"
	}
}

func inspectCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect [flags] ID | --dir DIR",
		Short: "Check a bundle, and print its summary and findings",
		Long: `Check that a bundle is unchanged and that the expected key signed it, and print its summary and findings. A unique start of its id is enough.
The exit status is 0 if it is verified, however its runs ended, and 1 if it is missing or altered.
It is 3 if the bundle is intact but, without --key, its signer is not this home's key.`,
		Example: "  cordon evidence inspect --dir ./run-ID --key signer.pem",
		Args:    cli.Arguments(0, 1),
	}
	asJSON, readKey, dir := cli.JSONFlag(cmd), keyFlag(app, cmd), cmd.Flags().String("dir", "", "inspect the copy of a bundle in `DIR`")
	_ = cmd.MarkFlagDirname("dir")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if (len(args) == 1) == (*dir != "") {
			return cli.Usage(cmd, "give either an id or --dir")
		}
		key, err := readKey()
		if err != nil {
			return err
		}
		i, name, open := inspection{Path: *dir}, *dir, evidence.Open
		if len(args) == 1 {
			store, err := bundleStore(app)
			if err != nil {
				return err
			}
			if name, err = store.Find(args[0]); err != nil {
				return err
			}
			i, open = inspection{ID: name, Path: store.Dir(name)}, store.Open
		}
		report, signer, err := open(name)
		if errors.Is(err, evidence.ErrNotFound) {
			return err
		} else if err == nil && key != nil && *key != signer {
			err = fmt.Errorf("it was signed by the key %s, not by the given %s", signer.Fingerprint(), key.Fingerprint())
		}
		i.judge(report, signer, err, trusted(cmd.Context(), app, key, signer))
		if err := i.print(app, *asJSON); err != nil || i.Error == "" {
			return err
		}
		exit := cli.Exit{Status: 1, Err: fmt.Errorf("%s is not verified: %s", name, i.Error)}
		if i.Status == "unknown_signer" {
			exit.Status = cli.StatusReview
		}
		return exit
	}
	return cmd
}

func (i inspection) print(app *cli.App, asJSON bool) error {
	if asJSON {
		return app.JSON(i)
	} else if i.Report == nil {
		return nil
	}
	rows := [][]string{{"id", i.ID}, {"path", i.Path}, {"signer", i.Signer}, {"runs", counts(i.Statuses)}}
	if len(i.Checks) > 0 {
		rows = append(rows, []string{"checks", counts(i.Checks)})
	}
	rows = append(rows, []string{"first-pass success", i.FirstPass()}, []string{"failure causes", words(i.FailureCauses)}, []string{"tags", words(i.Tags)})
	if err := app.Table(rows); err != nil {
		return err
	}
	rows = [][]string{{}, {"RUN", "TAG", "BASIS", "REASON"}}
	for _, f := range i.Findings {
		rows = append(rows, []string{cmp.Or(f.Run, "-"), string(f.Tag), string(f.Basis), f.Reason})
	}
	return app.Table(rows)
}

func words[T ~string](list []T) string {
	var all []string
	for _, word := range list {
		all = append(all, string(word))
	}
	return cmp.Or(strings.Join(all, ", "), "none")
}

func counts[T ~string](by map[T]int) string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(by)) {
		all = append(all, fmt.Sprintf("%d %s", by[name], name))
	}
	return words(all)
}

func listCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the bundles, newest first, and check each", Args: cli.Arguments(0, 0)}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		store, err := bundleStore(app)
		if err != nil {
			return err
		}
		all, own, progress := []inspection{}, map[signkey.Public]bool{}, Patient(app)
		err = store.Each(func(id string, report evidence.Report, signer signkey.Public, err error) {
			i := inspection{ID: id, Path: store.Dir(id)}
			if _, judged := own[signer]; !judged {
				own[signer] = trusted(cmd.Context(), app, nil, signer)
			}
			i.judge(report, signer, err, own[signer])
			all = append(all, i)
			progress("checking bundles", int64(len(all)), 0)
		})
		if err != nil {
			return err
		}
		slices.SortStableFunc(all, func(a, b inspection) int { return b.started().Compare(a.started()) })
		if *asJSON {
			return app.JSON(all)
		}
		rows := [][]string{{"ID", "STATUS", "STARTED", "RUNS", "FIRST-PASS", "FAILURE CAUSES"}}
		for _, i := range all {
			row := []string{i.ID, i.Status, "-", "-", "-", "-"}
			if !i.started().IsZero() {
				row[2] = i.started().Local().Format(time.DateTime)
			}
			if i.Report != nil {
				row[3], row[4], row[5] = fmt.Sprint(len(i.Runs)), map[bool]string{false: "no", true: "yes"}[i.FirstPassSuccess], words(i.FailureCauses)
				if len(i.Unverified) > 0 {
					row[3] += fmt.Sprintf(", and %d unverified", len(i.Unverified))
				}
			}
			rows = append(rows, row)
		}
		return app.Table(rows)
	}
	return cmd
}

func (i inspection) started() time.Time {
	if i.Report == nil || i.Started == nil {
		return time.Time{}
	}
	return *i.Started
}
