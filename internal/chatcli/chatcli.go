// Package chatcli is `cordon chat`. Only cordon-extra links it.
package chatcli

import (
	"context"
	"errors"
	"os/signal"

	"github.com/spf13/cobra"

	"cordon/internal/agentcli"
	"cordon/internal/chat"
	"cordon/internal/cli"
	"cordon/internal/tui"
)

// Complete makes `chat` a command.
func Complete(app *cli.App, cmd *cobra.Command) {
	cmd.Use = "chat [flags]"
	cmd.Long = `Work with a model in the terminal. Its commands run in the sandbox, and you approve what the mode and policy ask about.
Type a task, or / for the commands. The conversation is saved as it goes. For scripts, see ` + "`cordon agent`."
	cmd.Example = `  cordon chat
  cordon chat --model ollama/qwen3 --mode auto-edit --stage
  cordon chat --continue`
	var flags agentcli.Flags
	flags.Add(app, cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch args, err := flags.Finish(cmd, args); {
		case err != nil:
			return err
		case len(args) > 0:
			return cli.Usage(cmd, "unexpected argument %.80q; type the task once the chat has started, or use `cordon agent -p TASK`", args[0])
		}
		if err := tui.Check(terminal(app)); err != nil {
			return cli.Usage(cmd, "%v", err)
		}
		return run(cmd.Context(), app, flags)
	}
}

func terminal(app *cli.App) tui.Options { return tui.Options{In: app.Stdin, Out: app.Stdout} }

func run(ctx context.Context, app *cli.App, flags agentcli.Flags) error {
	c, err := chat.Open(ctx, chat.Config{CommandLine: CommandLine(app), Flags: flags.Flags, Stage: flags.Stage, Resume: flags.Resume, Continue: flags.Continue})
	if err != nil {
		return err
	}
	// From here on a signal only hurries the end, so that it cannot cut off a checkpoint.
	signals := cli.StopSignals()
	err = tui.Run(ctx, c, terminal(app))
	ctx, hurry := context.WithCancel(ctx)
	defer hurry()
	go func() {
		<-signals
		hurry()
		signal.Stop(signals)
	}()
	err = errors.Join(err, c.Close(ctx, app.Notify, func(status string) {
		if status != "" {
			app.Meter.Update(status+"; Ctrl-C skips that", 0, 0)
		}
	}))
	if stopped, is := errors.AsType[*tui.Stopped](err); is {
		return cli.Exit{Status: 128 + int(stopped.Signal), Err: err}
	}
	return err
}
