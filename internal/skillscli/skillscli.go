// Package skillscli is `cordon skills`. Only cordon-extra links it.
package skillscli

import (
	"context"
	"errors"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/reason"
	"cordon/internal/skills"
	"cordon/runner"
)

// Complete gives cmd its subcommands.
func Complete(app *cli.App, cmd *cobra.Command) {
	cmd.Long = `A skill is a directory with a SKILL.md: instructions that a model loads for one kind of task.
Skills come from a local catalog, and are never downloaded. None grants a tool or a permission.`
	cmd.Example = "  cordon skills search release notes\n  cordon skills install release-notes\n  cordon agent --skill release-notes -p 'Prepare 1.4'"
	cmd.AddCommand(listCommand(app), searchCommand(app), showCommand(app), installCommand(app), removeCommand(app))
}

// call is one use of a subcommand.
type call struct {
	*cli.App
	json, global bool
	catalogDir   string

	runner  *runner.Runner
	setting *runner.Setting
	store   skills.Store
	printed bool // the JSON is out
}

// command makes cmd run do.
func (c *call) command(cmd *cobra.Command, do func(context.Context, []string) error) *cobra.Command {
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if cmd.Flags().Changed("catalog") && c.catalogDir == "" {
			return cli.Usage(cmd, "--catalog is empty")
		}
		c.json, c.runner = *asJSON, c.Runner(runner.Config{})
		defer c.runner.Close()
		if c.setting, err = c.runner.SettingAnywhere(); err == nil {
			c.store = skills.StoreOf(c.setting)
			err = cli.Interruptible(cmd.Context(), func(ctx context.Context) error { return do(ctx, args) })
		}
		if err != nil && c.json && !c.printed {
			return errors.Join(err, c.report(problemOf(err)))
		}
		return err
	}
	return cmd
}

func (c *call) report(result any) error {
	c.printed = true
	return c.JSON(result)
}

// problem is an error for --json.
type problem struct {
	Reason reason.Code `json:"reason,omitempty"`
	Error  string      `json:"error,omitempty"`
}

func problemOf(err error) problem {
	if err == nil {
		return problem{}
	}
	return problem{reason.Of(err), err.Error()}
}

func (c *call) catalogFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&c.catalogDir, "catalog", "", "look in `DIR`, not in skills.catalog or the workspace's skills/")
	_ = cmd.MarkFlagDirname("catalog")
}

func (c *call) catalog(ctx context.Context) (*skills.Catalog, error) {
	dir := c.catalogDir
	if filepath.IsAbs(dir) {
		dir = filepath.Clean(dir)
	} else if dir != "" {
		here, err := syscall.Getwd() // $PWD may reach the workspace through a link, and so seem to lie outside it
		if err != nil {
			return nil, err
		}
		dir = filepath.Join(here, dir)
	}
	return skills.OpenCatalog(ctx, c.runner, c.setting, dir)
}

// scope is the one that a change goes to.
func (c *call) scope() (skills.Scope, error) {
	if c.global {
		return skills.Global, nil
	} else if c.store.Root == "" {
		return "", errors.New("this directory is no workspace; change to a project, or give --global")
	}
	return skills.Workspace, nil
}
