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
	var flags stepFlags
	if loads {
		c.addBoxFlags(cmd, &flags)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := check(args[0]); err != nil {
			return cli.Usage(cmd, "%v", err)
		}
		s, err := c.Runner(runner.Config{Flags: flags.Flags}).SettingAnywhere()
		if err != nil {
			return err
		}
		var dir string
		if s.Workspace.Root == "" { // models belong to no workspace, so an empty directory stands in
			if dir, err = os.MkdirTemp("", "cordon-"); err != nil {
				return err
			}
			defer os.Remove(dir)
		}
		return c.work(cmd.Context(), dir, flags, *asJSON, func(ctx context.Context, b *hlmbridge.Bench) (result report, err error) {
			w := modelWork{b, models.Installer{Store: models.In(b.Setting.Home), Inspector: inspector{b}, Notify: b.Notify, Progress: b.Progress}}
			err = b.Runner.Record(ctx, b.Setting, runner.HostOperation{Kind: "hlm-" + cmd.Name(), Args: args}, func() (_ string, err error) {
				result, err = do(ctx, w, args)
				return "", err
			})
			return result, err
		})
	}
	return cmd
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
