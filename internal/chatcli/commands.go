package chatcli

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"cordon/internal/chat"
	"cordon/internal/chat/screen"
	"cordon/internal/cli"
	"cordon/internal/progress"
	"cordon/runner"
)

// commandLine runs Cordon's commands in this process. Each gets a tree of its own, so no flag outlasts it.
type commandLine struct {
	app  *cli.App
	tree func() *cobra.Command // only to describe them
}

// CommandLine returns app's commands, for a chat.
func CommandLine(app *cli.App) chat.CommandLine {
	return commandLine{app, sync.OnceValue(app.Hosted(cli.Host{}, nil, nil, nil, nil).Root)}
}

// notices turns the lines of a Meter, which writes each at once, back into notices.
type notices func(string)

func (n notices) Write(line []byte) (int, error) {
	n(strings.TrimPrefix(strings.TrimSpace(string(line)), "cordon: "))
	return len(line), nil
}

func (l commandLine) Runner(config runner.Config, status func(string)) *runner.Runner {
	return l.app.Hosted(cli.Host{}, nil, nil, nil, progress.Into(notices(config.Notify), status)).Runner(config)
}

func (l commandLine) Describe(path ...string) screen.Command {
	cmd, _, _ := l.tree().Find(path)
	return describe(cmd)
}

func describe(cmd *cobra.Command) screen.Command {
	_, usage, _ := strings.Cut(cmd.Use, " ")
	about := screen.Command{Name: cmd.Name(), Usage: strings.TrimSpace(strings.Replace(usage, "[flags]", "", 1)), Summary: cmd.Short}
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			about.Sub = append(about.Sub, describe(sub))
		}
	}
	return about
}

func (l commandLine) Run(ctx context.Context, in chat.Invocation) error {
	stdin, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer stdin.Close()
	stdout, finish, err := pipeTo(in.Stdout)
	if err != nil {
		return err
	}
	defer finish()
	stderr := stdout
	if in.Stderr != in.Stdout {
		if stderr, finish, err = pipeTo(in.Stderr); err != nil {
			return err
		}
		defer finish()
	}

	app := l.app.Hosted(cli.Host{Flags: in.Flags, ReadOnly: in.ReadOnly, Confirm: in.Confirm}, stdin, stdout, stderr, progress.Into(stderr, in.Status))
	app.Args = in.Args
	root := app.Root()
	intercept(root, in)
	_ = root.PersistentFlags().MarkHidden("workspace")
	root.SetArgs(in.Args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	err = root.ExecuteContext(ctx)
	if exit, is := errors.AsType[cli.Exit](err); is && exit.IsUsage() && exit.Err != nil {
		return mistyped{exit.Err}
	} else if errors.Is(err, cli.ErrCancelled) && ctx.Err() != nil {
		return ctx.Err()
	} else if is {
		return exit.Err // without one, the output has said it all
	}
	return err
}

type mistyped struct{ error }

func (mistyped) Is(target error) bool { return target == chat.ErrUsage }

// intercept puts the chat between parsing and running, for every command, so that no spelling of one gets past it.
func intercept(cmd *cobra.Command, in chat.Invocation) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			args, err := in.Before(strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()+" "), cmd.Flags(), args)
			if err != nil {
				return err
			}
			return run(cmd, args)
		}
	}
	for _, sub := range cmd.Commands() {
		intercept(sub, in)
	}
}

// pipeTo returns a file that leads to w. finish closes it, and waits until w has everything.
func pipeTo(w io.Writer) (file *os.File, finish func(), err error) {
	r, file, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	var copying sync.WaitGroup
	copying.Go(func() {
		defer r.Close()
		_, _ = io.Copy(w, r)
	})
	return file, func() {
		_ = file.Close()
		copying.Wait()
	}, nil
}
