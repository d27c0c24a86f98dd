// Package hlmcli is the `cordon hlm`, `cordon energy` and `cordon capabilities` commands. Only cordon-extra links it.
package hlmcli

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"cordon/hlmbridge"
	"cordon/internal/cli"
	"cordon/internal/termtext"
	"cordon/internal/tools"
	"cordon/policy"
	"cordon/runner"
)

// commands makes those of one workbench.
type commands struct {
	*cli.App
	kind hlmbridge.Kind
}

// report is a command's result. It is also what a tool returns, and one that has failed makes the status 1.
type report = tools.Output

// action is a command's work.
type action func(ctx context.Context, b *hlmbridge.Bench, args []string) (report, error)

// command returns one that takes from least to most arguments and --json, and that Ctrl-C ends cleanly.
func (c commands) command(use, short string, least, most int, do action) *cobra.Command {
	return c.withFlags(use, short, least, most, new(stepFlags), do)
}

// boxed is command for one that depends on the image, and so takes the flags of a step.
func (c commands) boxed(use, short string, least, most int, do action) *cobra.Command {
	var flags stepFlags
	cmd := c.withFlags(use, short, least, most, &flags, do)
	c.addBoxFlags(cmd, &flags)
	return cmd
}

type stepFlags struct {
	policy.Flags
	yes bool
}

func (c commands) addBoxFlags(cmd *cobra.Command, flags *stepFlags) {
	c.AddBoxFlags(cmd, &flags.Flags)
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, `answer yes to an "ask" rule`)
	cmd.Flag("engine").Usage = "use `ENGINE`: native, oci, docker or containerd"
	cmd.PreRunE = func(*cobra.Command, []string) error { return cli.CheckBoxFlags(cmd, flags.Flags) }
}

func (c commands) withFlags(use, short string, least, most int, flags *stepFlags, do action) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cli.Arguments(least, most)}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return c.work(cmd.Context(), "", *flags, *asJSON, func(ctx context.Context, b *hlmbridge.Bench) (report, error) { return do(ctx, b, args) })
	}
	return cmd
}

// work opens the workbench around dir, or with "" around the current directory, and shows what do reports.
func (c commands) work(ctx context.Context, dir string, flags stepFlags, asJSON bool, do func(context.Context, *hlmbridge.Bench) (report, error)) error {
	var screen sync.Mutex // a copy's progress would overwrite the question
	r := c.Runner(runner.Config{Dir: dir, Flags: flags.Flags, Confirm: func(question string) bool {
		screen.Lock()
		defer screen.Unlock()
		return flags.yes || c.Confirm(question, "")
	}})
	defer r.Close()
	b, err := hlmbridge.Open(r, c.kind, hlmbridge.Options{Notify: c.Notify, Progress: func(what string, done, total int64) {
		screen.Lock()
		defer screen.Unlock()
		c.Meter.Update(what, done, total)
	}})
	if err != nil {
		return err
	}
	return cli.Interruptible(ctx, func(ctx context.Context) error {
		result, err := do(ctx, b)
		if err != nil {
			return err
		}
		return show(c.App, result, asJSON)
	})
}

func show(app *cli.App, result report, asJSON bool) (err error) {
	if app.Meter.Clear(); asJSON {
		err = app.JSON(result)
	} else {
		_, err = io.WriteString(app.Stdout, termtext.Lines(result.Text()))
	}
	if err == nil && tools.Failed(result) {
		return cli.Exit{Status: 1}
	}
	return err
}

// readText reads a script or a suite that the user names. "-" is standard input.
// Ctrl-C leaves the read behind, since nothing interrupts one of a terminal or a pipe.
func (c commands) readText(ctx context.Context, what, path string) ([]byte, error) {
	var data []byte
	read := make(chan error, 1)
	err := cli.Interruptible(ctx, func(ctx context.Context) error {
		go func() {
			var err error
			data, err = c.awaitText(what, path)
			read <- err
		}()
		select {
		case err := <-read:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

func (c commands) awaitText(what, path string) (data []byte, err error) {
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
