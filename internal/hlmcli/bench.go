// Package hlmcli is the `cordon hlm`, `cordon energy` and `cordon capabilities` commands. Only cordon-extra links it.
package hlmcli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"cordon/hlmbridge"
	"cordon/internal/cli"
	"cordon/internal/termtext"
	"cordon/policy"
	"cordon/runner"
)

// commands makes those of one workbench.
type commands struct {
	*cli.App
	kind hlmbridge.Kind
}

// report is a command's result. If it has a method `Failed() bool` that returns true, the status is 1.
type report interface{ Text() string }

// action is a command's work.
type action func(ctx context.Context, b *hlmbridge.Bench, args []string) (report, error)

// command returns one that takes from least to most arguments and --json, and that Ctrl-C ends cleanly.
func (c commands) command(use, short string, least, most int, do action) *cobra.Command {
	return c.withFlags(use, short, least, most, new(policy.Flags), do)
}

// boxed is command for one that depends on the image, and so takes the flags of a step.
func (c commands) boxed(use, short string, least, most int, do action) *cobra.Command {
	var flags policy.Flags
	cmd := c.withFlags(use, short, least, most, &flags, do)
	c.addBoxFlags(cmd, &flags)
	return cmd
}

func (c commands) addBoxFlags(cmd *cobra.Command, flags *policy.Flags) {
	c.AddBoxFlags(cmd, flags)
	cmd.Flag("engine").Usage = "use `ENGINE`: native, oci, docker or containerd"
	cmd.PreRunE = func(*cobra.Command, []string) error { return cli.CheckBoxFlags(cmd, *flags) }
}

func (c commands) withFlags(use, short string, least, most int, flags *policy.Flags, do action) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cli.Arguments(least, most)}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r := c.Runner(runner.Config{Flags: *flags})
		defer r.Close()
		b, err := hlmbridge.Open(r, c.kind, hlmbridge.Options{Notify: c.Notify, Progress: c.Meter.Update})
		if err != nil {
			return err
		}
		return cli.Interruptible(cmd.Context(), func(ctx context.Context) error {
			result, err := do(ctx, b, args)
			if err != nil {
				return err
			}
			return show(c.App, result, *asJSON)
		})
	}
	return cmd
}

func show(app *cli.App, result report, asJSON bool) (err error) {
	if app.Meter.Clear(); asJSON {
		err = app.JSON(result)
	} else {
		_, err = io.WriteString(app.Stdout, termtext.Lines(result.Text()))
	}
	if failer, can := result.(interface{ Failed() bool }); err == nil && can && failer.Failed() {
		return cli.Exit{Status: 1}
	}
	return err
}

// readText reads a script or a suite that the user names. "-" is standard input.
func (c commands) readText(what, path string) (data []byte, err error) {
	file := c.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, fmt.Errorf("read the %s: %w; give the path of a file, or - for standard input", what, err)
		}
		defer file.Close()
	}
	if data, err = hlmbridge.ReadText(file); err != nil {
		return nil, fmt.Errorf("read the %s %s: %w", what, path, err)
	}
	return data, nil
}
