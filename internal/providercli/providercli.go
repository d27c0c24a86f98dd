// Package providercli is `cordon auth`, `cordon models` and `cordon servers`.
package providercli

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/provider"
	"cordon/internal/provider/models"
	"cordon/runner"
)

// session is what each command works with.
type session struct {
	*cli.App
	*models.Providers
	runner  *runner.Runner
	setting *runner.Setting
	asJSON  bool
}

// define makes a command that works anywhere, takes --json and can be interrupted.
func define(app *cli.App, cmd *cobra.Command, run func(ctx context.Context, s *session, args []string) error) *cobra.Command {
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		s := &session{App: app, runner: app.Runner(runner.Config{}), asJSON: *asJSON}
		defer s.runner.Close()
		if s.setting, err = s.runner.SettingAnywhere(); err != nil {
			return err
		}
		if s.Providers, err = models.New(models.For(s.runner, s.setting, app.Notify)); err != nil {
			return err
		}
		defer s.Close()
		return cli.Interruptible(cmd.Context(), func(ctx context.Context) error { return run(ctx, s, args) })
	}
	return cmd
}

// record journals work that connects, before it does.
func (s *session) record(ctx context.Context, kind string, args []string, do func() error) error {
	return s.runner.Record(ctx, s.setting, runner.HostOperation{Kind: kind, Args: args}, func() (string, error) { return "", do() })
}

// takeProvider lets cmd have one of the names as its argument. It shows no other, which might be a key.
func takeProvider(cmd *cobra.Command, required bool, names ...string) *cobra.Command {
	cmd.ValidArgs = names
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 && !required || len(args) == 1 && slices.Contains(names, args[0]) {
			return nil
		}
		return cli.Usage(cmd, "name one provider and nothing else: %s", strings.Join(names, ", "))
	}
	return cmd
}

// CompleteModels makes cmd `cordon models`.
func CompleteModels(app *cli.App, cmd *cobra.Command) {
	cmd.Use = "models [PROVIDER]"
	cmd.Long = cmd.Short + ".\nWith no PROVIDER, it asks Ollama and each provider that has a key or an address, if policy allows it."
	define(app, takeProvider(cmd, false, models.Names...), listModels)
}

func listModels(ctx context.Context, s *session, args []string) error {
	names := args
	if len(args) == 0 {
		names = models.Names
	}
	all := []models.Listing{}
	var failures []error
	for _, name := range names {
		e, err := s.Endpoint(name)
		switch optional := len(args) == 0; {
		case err != nil:
		case optional && !s.Allows(e):
			s.Notify(name + ": network.mode does not allow " + e.Origin)
		case optional && e.NeedsKey() && !s.HasKey(e):
			s.Notify(name + ": no key; " + e.GiveKey())
		default:
			err = s.record(ctx, "models", []string{e.URL}, func() error {
				listed, err := s.List(ctx, name)
				all = append(all, listed...)
				return err
			})
			if optional && e.Source == "" && errors.Is(err, provider.ErrUnavailable) { // most people have no Ollama
				s.Notify(name + ": " + err.Error())
				err = nil
			}
		}
		failures = append(failures, err)
	}
	failure := errors.Join(failures...)
	if failure == nil && len(all) == 0 {
		failure = errors.New("there is no model; fetch one with `ollama pull`, or store a key with `cordon auth login`")
	}
	if s.asJSON {
		return errors.Join(s.JSON(all), failure)
	} else if len(all) == 0 {
		return failure
	}
	rows := [][]string{{"MODEL", "CONTEXT", "NOTE"}}
	for _, m := range all {
		size, note := "-", ""
		if m.ContextTokens > 0 {
			size = strconv.FormatInt(m.ContextTokens, 10)
		}
		if m.Refused {
			note = "cloud, which network.mode refuses"
		} else if m.Cloud {
			note = "cloud"
		}
		rows = append(rows, []string{m.Name, size, note})
	}
	return errors.Join(s.Table(rows), failure)
}
