// Package mcpcli is `cordon mcp`.
package mcpcli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/console"
	"cordon/internal/mcpserver"
	"cordon/internal/termtext"
	"cordon/internal/tools"
	"cordon/internal/tools/files"
	"cordon/internal/tools/notes"
	"cordon/internal/tools/workbench"
	"cordon/policy"
	"cordon/runner"
)

// Complete makes cmd the server.
func Complete(app *cli.App, cmd *cobra.Command) {
	cmd.Use, cmd.Args = "mcp [flags]", cli.Arguments(0, 0)
	cmd.Long = `Serve Cordon's tools to an MCP client over stdin and stdout. The client starts this; ` + "`cordon setup`" + ` configures it.
The client asks its user about each call, so the mode is by default the loosest that policy allows.`
	cmd.Example = "  cordon setup claude\n  cordon mcp --mode plan --workspace ~/project"
	var flags policy.Flags
	app.AddBoxFlags(cmd, &flags)
	mode := new(string)
	cli.ChoiceFlag(cmd, mode, "mode", "use `MODE`", tools.Modes)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := cli.CheckBoxFlags(cmd, flags); err != nil {
			return err
		} else if cmd.Flags().Changed("mode") && !slices.Contains(tools.Modes, tools.Mode(*mode)) {
			return cli.Usage(cmd, "there is no mode %q", *mode)
		}
		ctx, cancel := context.WithCancel(cmd.Context())
		defer cancel()
		signals := cli.StopSignals()
		go func() { <-signals; cancel() }()
		r := app.Runner(runner.Config{Flags: flags})
		defer r.Close()
		return serve(ctx, app, r, tools.Mode(*mode))
	}
}

func open(ctx context.Context, r *runner.Runner, mode tools.Mode) (_ *tools.Session, guide string, err error) {
	s, err := r.Setting()
	if err != nil {
		return nil, "", err
	}
	for _, loosest := range slices.Backward(tools.Modes) {
		if mode == "" && (loosest.Check(s.Policy) == nil || loosest == tools.Plan) {
			mode = loosest
		}
	}
	session, err := tools.Open(ctx, tools.Config{Runner: r, Mode: mode, Tools: slices.Concat(tools.Steps(), files.All(), notes.Tools(s.Policy), workbench.Tools(s.Policy)), NoContract: true})
	return session, instructions(s, mode), err
}

func serve(ctx context.Context, app *cli.App, r *runner.Runner, mode tools.Mode) error {
	session, guide, err := open(ctx, r, mode)
	if err != nil {
		if !console.IsTerminal(app.Stdin) {
			mcpserver.Decline(ctx, app.Stdin, app.Stdout, "Cordon cannot start: "+termtext.Lines(err.Error())+"; then restart this server")
		}
		return err
	}
	if console.IsTerminal(app.Stdin) {
		app.Notify("waiting for an MCP client on stdin; `cordon setup CLIENT` has one start this, and Ctrl-C ends it")
	}
	err = mcpserver.Serve(ctx, mcpserver.Options{Session: session, Instructions: guide, In: app.Stdin, Out: app.Stdout, Notify: app.Notify})
	undo, closeErr := session.Close()
	if undo != "" {
		app.Notify("`cordon checkpoint undo " + undo + "` takes this session's changes back")
	}
	return errors.Join(err, closeErr)
}

func instructions(s *runner.Setting, mode tools.Mode) string {
	where := "Commands run in a container with no network, so nothing can be downloaded or pushed; the user supplies dependencies with `cordon deps`."
	if s.Policy.Execution.Mode == "host" {
		where = "Policy has commands run on the host, with no sandbox."
	}
	var memory string
	if s.Policy.Memory.Enabled {
		memory = " Before a task, recall the project's notes on it with memory_read."
	}
	return fmt.Sprintf("Use these tools for all commands, Git and files in the workspace %s. %s The mode is %s. "+
		"A denial is the user's or their administrator's decision: do not work around it. "+
		"After changing files, call verify, or limitation if that cannot pass.%s", s.Workspace.Root, where, mode, memory)
}
