// Package memorycli is `cordon memory`. Only cordon-extra links it.
package memorycli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"cordon/internal/agent"
	"cordon/internal/cli"
	"cordon/internal/console"
	"cordon/internal/memory"
	"cordon/internal/memory/recall"
	"cordon/runner"
)

// Complete adds the subcommands of `memory`.
func Complete(app *cli.App, parent *cobra.Command) {
	parent.Long = `A note is one fact that outlasts a conversation. It belongs to this workspace, or with --global to all of them.
A lesson is advice that rests on evidence, and reaches a model only once you approve it. Any unique start of an id will do.`
	parent.Example = "  cordon memory add The API tests need a running Postgres\n  cordon memory recall 'How do I run the API tests?'\n  cordon memory list"
	c := commands{app}
	parent.AddCommand(c.add(), c.supersede(), c.link(), c.unlink(), c.forget(), c.restore(), c.list(), c.show(), c.recall(), c.probe(), c.reembed())
	parent.AddCommand(c.lessonCommands()...)
}

type commands struct{ *cli.App }

// access is what a command may do to the store.
type access bool

const reads, writes access = false, true

// call is one command in progress.
type call struct {
	app     *cli.App
	ctx     context.Context
	mem     *recall.Memory
	runner  *runner.Runner
	setting *runner.Setting
	args    []string
	json    bool
}

// command returns one that takes --json, and that Ctrl-C ends cleanly. Its --peek, if it has one, takes away the right to write.
func (c commands) command(use, short string, args cobra.PositionalArgs, may access, run func(call) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: args, ValidArgsFunction: cobra.NoFileCompletions}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		r := c.Runner(runner.Config{})
		defer r.Close()
		s, err := r.SettingAnywhere()
		if err != nil {
			return err
		}
		peek, _ := cmd.Flags().GetBool("peek")
		return cli.Interruptible(cmd.Context(), func(ctx context.Context) error {
			m, err := recall.Open(ctx, r, s, recall.Options{Notify: c.Notify, ReadOnly: may == reads || peek})
			if err != nil {
				return err
			}
			return errors.Join(run(call{c.App, ctx, m, r, s, args, *asJSON}), m.Close())
		})
	}
	return cmd
}

// takesText explains a command whose arguments, after that many ids, go through call.text.
func (c commands) takesText(cmd *cobra.Command, ids int, name, more string) {
	cmd.Long = fmt.Sprintf("%s.\n%s\n%s needs no quotes, and - reads it from stdin. If a word of it starts with a dash, put -- first.", cmd.Short, more, name)
	// The parser would take --json out of "pass --json to the linter", and the rest would be kept as if it were all.
	count := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		words := args[min(ids, len(args)):]
		if !strings.Contains(strings.Join(c.Args, "\x00"), strings.Join(words, "\x00")) {
			return cli.Usage(cmd, "a flag stands among the words of %s; move it, or if it is one of them, put -- before %[1]s", name)
		}
		return count(cmd, args)
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if errors.As(err, new(*pflag.NotExistError)) || errors.As(err, new(*pflag.InvalidSyntaxError)) {
			return cli.Usage(cmd, "%.80v; if that is part of %s, put -- before %[2]s", err, name)
		}
		return cmd.Parent().FlagErrorFunc()(cmd, err)
	})
}

// maxInput leaves room for UTF-16 and CRLF. The store judges the text itself.
const maxInput = 8 * memory.MaxNote

// text joins words, or reads stdin for a lone dash.
func (in call) text(words []string) (string, error) {
	if len(words) != 1 || words[0] != "-" {
		return strings.Join(words, " "), nil
	}
	if console.IsTerminal(in.app.Stdin) {
		in.app.Notify("type the text, and then Ctrl-D on a line of its own")
	}
	var text string
	limited, done := &io.LimitedReader{R: in.app.Stdin, N: maxInput}, make(chan error, 1)
	go func() { // since Ctrl-C ends no read
		var err error
		text, err = agent.ReadText(limited)
		done <- err
	}()
	select {
	case <-in.ctx.Done():
		return "", in.ctx.Err()
	case err := <-done:
		if limited.N == 0 {
			return "", fmt.Errorf("the text on stdin is longer than the limit of %d bytes; shorten it", memory.MaxNote)
		} else if err != nil {
			return "", fmt.Errorf("read the text from stdin: %w", err)
		}
		return text, nil
	}
}

// scope names one for the user.
func (in call) scope(scope string) string {
	if scope == in.setting.Workspace.Root {
		return "workspace"
	}
	return scope
}

// report prints result under --json, and otherwise the line.
func (in call) report(result any, format string, args ...any) error {
	if in.json {
		return in.app.JSON(result)
	}
	in.app.Printf(format+"\n", args...)
	return nil
}

func allProjectsFlag(cmd *cobra.Command, value *bool) {
	cmd.Flags().BoolVar(value, "all-projects", false, "include the other workspaces, if memory_access.read_other_projects allows")
}

// reach says so if --all-projects cannot have its effect.
func (in call) reach(allProjects bool) {
	if allProjects && !in.setting.Policy.MemoryAccess.ReadOtherProjects {
		in.app.Notify("other projects are left out, since memory_access.read_other_projects is off; `cordon policy show` says where that is set")
	}
}
