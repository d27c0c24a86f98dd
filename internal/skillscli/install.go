package skillscli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/shield"
	"cordon/internal/skills"
	"cordon/internal/termtext"
	"cordon/runner"
)

// consent is the user's word, given in advance.
type consent struct {
	yes  bool
	hash string
}

func installCommand(app *cli.App) *cobra.Command {
	c, cmd := &call{App: app}, &cobra.Command{
		Use: "install NAME", Short: "Review a skill of the catalog, and copy it into Cordon's home", Args: cli.Arguments(1, 1),
		Long: `Show a skill's hash, files and Shield's findings, and install it on your word. That replaces an earlier version.
Without a terminal or --yes nothing is installed, and the status is 3. If Shield finds something, --yes needs --hash.`,
	}
	var given consent
	c.catalogFlag(cmd)
	cmd.Flags().BoolVar(&c.global, "global", false, "install it for every workspace")
	cmd.Flags().BoolVarP(&given.yes, "yes", "y", false, "do not ask")
	cmd.Flags().StringVar(&given.hash, "hash", "", "install it only if it has this `HASH`, which you have reviewed")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("hash") && strings.TrimSpace(given.hash) == "" {
			return cli.Usage(cmd, "--hash is empty")
		}
		return nil
	}
	return c.command(cmd, func(ctx context.Context, args []string) error { return c.install(ctx, args[0], given) })
}

func (c *call) install(ctx context.Context, name string, given consent) error {
	scope, err := c.scope()
	if err != nil {
		return err
	} else if err := skills.Enabled(c.setting.Policy); err != nil {
		return err
	}
	r, err := c.offered(ctx, name)
	if err != nil {
		return err
	}
	if old := c.store.LoadFrom(ctx, scope, name); old.Problem == nil && old.Package.Hash != r.Hash {
		r.Replaces = old.Package.Hash
	}
	if c.scan(&r); !c.json {
		c.Meter.Clear()
		fmt.Fprint(c.Stdout, r)
	} else if !given.yes {
		c.Meter.Println(strings.TrimSpace(r.String()))
	}

	op := runner.HostOperation{Kind: "skill_install", Args: []string{string(scope), name, r.Hash}, Refusal: c.agree(r, scope, given)}
	err = c.runner.Record(ctx, c.setting, op, func() (string, error) { return "", c.store.Install(ctx, scope, r.Package, r.Source) })
	if r.problem = problemOf(err); err == nil {
		r.State, r.Scope = installed, scope
		c.Notify(fmt.Sprintf("installed %s for %s; use it with `cordon agent --skill %[1]s`", name, whom(scope)))
		if scope == skills.Global && c.store.Has(skills.Workspace, name) {
			c.Notify("this workspace has its own " + name + ", which it goes on using until you remove that")
		}
	} else if r.Reason == skills.Unconfirmed {
		err = cli.Exit{Status: cli.StatusReview, Err: err}
	}
	if c.json {
		return errors.Join(err, c.report(r))
	}
	return err
}

// agree returns nil if r may be installed, and asks where it must.
func (c *call) agree(r review, scope skills.Scope, given consent) error {
	bare := func(hash string) string {
		return strings.TrimPrefix(strings.ToLower(strings.TrimSpace(hash)), "sha256:")
	}
	advice := fmt.Sprintf("read it with `cordon skills show %s --catalog %s`, and repeat this command with --yes --hash %s", r.Name, termtext.Word(r.Source), r.Hash)
	main, _ := r.File(skills.Main) // a Package has one, and it is text
	text, _ := main.Text()
	switch verdict := shield.New(c.setting.Policy.Shield).Check(text); {
	case given.hash != "" && bare(given.hash) != bare(r.Hash):
		return skills.HashMismatch.Errorf("%s has the hash %s, and not %.80q; review it again", r.Name, r.Hash, given.hash)
	case verdict.Withheld:
		return skills.Blocked.Errorf("policy has Shield withhold this %s from models; take out what it found", skills.Main)
	case given.yes && given.hash == "" && r.Findings > 0:
		return skills.Unconfirmed.Errorf("%s is not installed, because --yes alone does not accept Shield's findings; %s", r.Name, advice)
	case given.yes || c.Confirm(fmt.Sprintf("Install %s for %s?", r.Name, whom(scope)), ""):
		return nil
	}
	return skills.Unconfirmed.Errorf("%s is not installed, which needs your word; %s", r.Name, advice)
}

func whom(scope skills.Scope) string {
	if scope == skills.Global {
		return "every workspace"
	}
	return "this workspace"
}

func removeCommand(app *cli.App) *cobra.Command {
	c, cmd := &call{App: app}, &cobra.Command{Use: "remove NAME", Aliases: []string{"rm"}, Short: "Remove an installed skill", Args: cli.Arguments(1, 1)}
	cmd.Flags().BoolVar(&c.global, "global", false, "remove the one that every workspace has")
	return c.command(cmd, func(ctx context.Context, args []string) error {
		scope, err := c.scope()
		if err != nil {
			return err
		}
		op := runner.HostOperation{Kind: "skill_remove", Args: []string{string(scope), args[0]}}
		if err := c.runner.Record(ctx, c.setting, op, func() (string, error) { return "", c.store.Remove(ctx, scope, args[0]) }); err != nil {
			return err
		}
		if c.Notify(fmt.Sprintf("removed the %s skill %s", scope, args[0])); c.store.Has(skills.Global, args[0]) {
			c.Notify("the global one is still installed; --global removes that")
		}
		if c.json {
			return c.report(map[string]any{"removed": args[0], "scope": scope})
		}
		return nil
	})
}
