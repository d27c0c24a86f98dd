package hlmcli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"cordon/hlmbridge"
	"cordon/hlmbridge/hlm"
	"cordon/hlmbridge/models"
	"cordon/internal/cli"
	"cordon/policy"
	"cordon/runner"
)

// modelWork is what a change to the installed models needs.
type modelWork struct {
	*hlmbridge.Bench
	models.Installer
}

// changeModels returns a journalled command whose first argument is a model's name. If it loads the model, it takes a step's flags.
func (c commands) changeModels(use, short string, arguments int, loads bool, check func(name string) error, do func(context.Context, modelWork, []string) (report, error)) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cli.Arguments(arguments, arguments)}
	asJSON := cli.JSONFlag(cmd)
	var flags policy.Flags
	if loads {
		c.addBoxFlags(cmd, &flags)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := check(args[0]); err != nil {
			return cli.Usage(cmd, "%v", err)
		}
		return c.anywhere(flags, func(b *hlmbridge.Bench) error {
			w := modelWork{b, models.Installer{Store: models.In(b.Setting.Home), Inspector: inspector{b}, Notify: b.Notify, Progress: b.Progress}}
			return cli.Interruptible(cmd.Context(), func(ctx context.Context) error {
				var result report
				err := b.Runner.Record(ctx, b.Setting, runner.HostOperation{Kind: "hlm-" + cmd.Name(), Args: args}, func() (_ string, err error) {
					result, err = do(ctx, w, args)
					return "", err
				})
				if err != nil {
					return err
				}
				return show(c.App, result, *asJSON)
			})
		})
	}
	return cmd
}

// anywhere opens the workbench. Models belong to no workspace, so outside one an empty directory stands in.
func (c commands) anywhere(flags policy.Flags, do func(*hlmbridge.Bench) error) error {
	config := runner.Config{Flags: flags}
	s, err := c.Runner(config).SettingAnywhere()
	if err != nil {
		return err
	}
	if s.Workspace.Root == "" {
		if config.Dir, err = os.MkdirTemp("", "cordon-"); err != nil {
			return err
		}
		defer os.Remove(config.Dir)
	}
	r := c.Runner(config)
	defer r.Close()
	b, err := hlmbridge.Open(r, c.kind, hlmbridge.Options{Notify: c.Notify, Progress: c.Meter.Update})
	if err != nil {
		return err
	}
	return do(b)
}

// inspector is a models.Inspector.
type inspector struct{ *hlmbridge.Bench }

func (i inspector) Ready(ctx context.Context, m *models.Manifest) error {
	if _, err := i.Runtime(); err != nil {
		return err
	}
	// Starting PyTorch takes as long as most copies, so only a download is worth more checks.
	if err := i.CheckFit(m.WeightBytes()); err != nil || m.Source.Repository == "" {
		return err
	}
	d, err := i.Doctor(ctx)
	if _, lacking := d.Problems["transformers"]; err == nil && (!d.Ready || lacking && m.Format == models.Transformers) {
		err = fmt.Errorf("the image could not load this model:\n%s", strings.TrimSpace(d.Text()))
	}
	return err
}

func (i inspector) Examine(ctx context.Context, m *models.Manifest, dir string) (string, error) {
	d, err := hlm.Examine(ctx, i.Bench, m, dir)
	return d.Architecture, err
}
