// Package agentcli is `cordon agent` and `cordon sessions`. Only cordon-extra links it.
package agentcli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"cordon/internal/agent"
	"cordon/internal/cli"
	"cordon/internal/tools/skill"
)

type options struct {
	Flags
	task      string
	skills    skill.Grant
	asJSON    bool
	withInput bool // stdin follows the task
}

// CompleteAgent makes `agent` a command.
func CompleteAgent(app *cli.App, cmd *cobra.Command) {
	cmd.Use = "agent [flags] -p TASK [-]"
	cmd.Long = `Give a model a task. Its commands run in the sandbox, and only this process talks to the provider.
The answer goes to stdout, and everything else to stderr. The conversation is saved as it goes.

The exit status is 0 for an answer, 3 for one whose changes are not verified, 1 for a failure, and 130 after Ctrl-C.`
	cmd.Example = `  cordon agent --model ollama/qwen3 -p 'Why does TestParse fail?'
  cordon agent --mode auto-edit --stage -p 'Make the tests pass'
  git diff | cordon agent --mode plan -p 'Review this' -
  cordon agent --continue -p 'Now add a test for that'`
	var o options
	f := cmd.Flags()
	f.StringVarP(&o.task, "prompt", "p", "", "do this `TASK`, or with - the one on stdin, of up to 16 MiB")
	f.BoolVar(&o.asJSON, "json", false, "stream events as lines of JSON")
	f.StringSliceVar(&o.skills.Names, "skill", nil, "have the model load the installed skill `NAME`; can be repeated")
	f.BoolVar(&o.CaptureDocs, "capture-docs", false, "after an answer, bring the documentation up to date, as cordon docs capture does")
	o.Add(app, cmd)
	f.Lookup("resume").Usage += "; without -p, carry on its interrupted turn"

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := o.check(cmd, args); err != nil {
			return err
		}
		return run(cmd, app, o)
	}
}

// check finishes parsing.
func (o *options) check(cmd *cobra.Command, args []string) error {
	args, err := o.Finish(cmd, args)
	if err != nil {
		return err
	}
	if o.withInput = len(args) > 0 && args[0] == "-" && o.task != "" && o.task != "-"; o.withInput {
		args = args[1:]
	}
	if len(args) > 0 {
		return cli.Usage(cmd, "unexpected argument %.80q; give the task in quotes after -p", args[0])
	} else if o.task == "" && o.Resume == "" && !o.Continue {
		return cli.Usage(cmd, "give a task with -p")
	}
	return nil
}

// readTask reads no further than the limit.
func readTask(stdin io.Reader) (string, error) {
	limited := &io.LimitedReader{R: stdin, N: agent.MaxTask + 1}
	task, err := agent.ReadText(limited)
	switch {
	case limited.N == 0:
		return "", agent.ErrTaskTooLarge
	case err != nil:
		return "", fmt.Errorf("read the task from stdin: %w", err)
	case task == "":
		return "", errors.New("the task on stdin is empty")
	}
	return task, nil
}

// piped reports whether input waits in a pipe.
func piped(stdin *os.File) bool {
	if info, err := stdin.Stat(); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		return false
	}
	waiting := []unix.PollFd{{Fd: int32(stdin.Fd()), Events: unix.POLLIN}}
	_, _ = unix.Poll(waiting, 0)
	return waiting[0].Revents&unix.POLLIN != 0
}
