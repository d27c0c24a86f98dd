// Package shieldcli is the `cordon shield` command. It loads no key and no provider.
package shieldcli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"cordon/internal/cli"
	"cordon/internal/rootfile"
	"cordon/internal/shield"
	"cordon/policy"
	"cordon/runner"
)

// Complete gives the command its subcommands.
func Complete(app *cli.App, cmd *cobra.Command) { cmd.AddCommand(scanCommand(app), statusCommand(app)) }

type report struct {
	File     string           `json:"file"`
	Findings []shield.Finding `json:"findings"`
	Error    string           `json:"error,omitempty"`
}

func scanCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{
		Use: "scan [flags] FILE...", Short: "List what in a file needs review, and show none of its text", Args: cli.Arguments(1, -1),
		Long: `List the lines that have a credential, a possible prompt injection or risky code, whatever policy says.
The file - is standard input. The exit status is 3 if something needs review, and 1 if a file cannot be read.`,
		Example: "  cordon shield scan SKILL.md\n  git diff --staged | cordon shield scan -",
	}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, names []string) error {
		var reports []report
		var failures []error
		review := false
		for _, name := range names {
			r := report{File: name, Findings: []shield.Finding{}}
			if text, err := read(app, name); err != nil {
				r.Error, failures = err.Error(), append(failures, err)
			} else {
				r.Findings = append(r.Findings, shield.Review(text)...)
			}
			if reports, review = append(reports, r), review || len(r.Findings) > 0; !*asJSON {
				r.print(app)
			}
		}
		if *asJSON {
			failures = append(failures, app.JSON(map[string]any{"review": review, "files": reports}))
		}
		if err := errors.Join(failures...); err != nil || !review {
			return err
		}
		return cli.Exit{Status: cli.StatusReview}
	}
	return cmd
}

func (r report) print(app *cli.App) {
	if r.Error == "" && len(r.Findings) == 0 {
		app.Printf("%s: no findings\n", r.File)
	}
	for _, f := range r.Findings {
		if f.Kind == shield.Incomplete {
			app.Printf("%s: not scanned, since it has %s; scan it in parts\n", r.File, f.String())
		} else {
			app.Printf("%s:%d: %s (%s)\n", r.File, f.Line, string(f.Kind), f.Rule)
		}
	}
}

// read returns at most one byte more than can be scanned.
func read(app *cli.App, name string) (string, error) {
	in := app.Stdin
	if name != "-" {
		f, err := rootfile.OpenPath(name)
		if errors.Is(err, rootfile.ErrUnfit) {
			return "", fmt.Errorf("%s is not a regular file; name files, or - for standard input", name)
		} else if pathErr, ok := errors.AsType[*os.PathError](err); ok {
			return "", fmt.Errorf("read %s: %w", name, pathErr.Err)
		} else if err != nil {
			return "", err
		}
		defer f.Close()
		in = f
	}
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), shield.MaxBytes+1))
	return string(data), err
}

func statusCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "Print what Shield does here, and which layer of policy says so", Args: cli.Arguments(0, 0)}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		r := app.Runner(runner.Config{})
		defer r.Close()
		s, err := r.SettingAnywhere()
		if err != nil {
			return err
		}
		settings := []policy.Setting{s.Policy.Setting("shield.mode"), s.Policy.Setting("shield.block_credentials")}
		rules := shield.Rules()
		if *asJSON {
			return app.JSON(map[string]any{
				"mode": s.Policy.Shield.Mode, "block_credentials": s.Policy.Shield.BlockCredentials,
				"settings": settings, "rules": rules, "max_bytes": shield.MaxBytes,
			})
		}
		var rows [][]string
		for _, setting := range settings {
			rows = append(rows, []string{setting.Key, fmt.Sprint(setting.Value), setting.Layer, setting.Source, setting.Note})
		}
		for _, kind := range []shield.Kind{shield.Credential, shield.Injection, shield.RiskyCode} {
			rows = append(rows, []string{string(kind) + " rules", strconv.Itoa(len(rules[kind]))})
		}
		return app.Table(append(rows, []string{"longest text", fmt.Sprintf("%d MiB", shield.MaxBytes>>20)}))
	}
	return cmd
}
