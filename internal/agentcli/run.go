package agentcli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"cordon/internal/agent"
	"cordon/internal/agentrun"
	"cordon/internal/cli"
	"cordon/internal/conversation"
	"cordon/internal/tools/team"
	"cordon/runner"
)

// signalled is why a run was cancelled.
type signalled syscall.Signal

func (signalled) Error() string { return "cancelled" }

// cancelOnSignal cancels at the first signal, and leaves a second to end the process.
func cancelOnSignal(cancel context.CancelCauseFunc) {
	signals := cli.StopSignals()
	go func() {
		cancel(signalled((<-signals).(syscall.Signal)))
		signal.Stop(signals)
	}()
}

// job is one call of `cordon agent`.
type job struct {
	*reporter
	options
	last lastEvent
}

func run(cmd *cobra.Command, app *cli.App, o options) (err error) {
	ctx, cancel := context.WithCancelCause(cmd.Context())
	defer cancel(nil)
	j := &job{reporter: &reporter{App: app, json: o.asJSON, stop: cancel}, options: o}
	j.last.Outcome = conversation.Failed
	if j.task == "-" {
		j.task, err = readTask(app.Stdin)
	} else if j.withInput {
		j.task, err = readTask(app.Stdin)
		j.task = o.task + "\n\n" + j.task
	}
	if cancelOnSignal(cancel); err == nil {
		err = j.work(ctx)
	}

	// Reading it unasked would hang where a caller leaves the pipe open, and would empty a loop's input.
	if piped(app.Stdin) && o.task != "-" && !o.withInput {
		j.Notify("the input on stdin was not read; to give it to the model, end the command with -")
	}
	if j.last.Conversation == "" && ctx.Err() != nil {
		j.last.Outcome = conversation.Cancelled
	}
	var sig signalled
	switch {
	case j.last.Outcome == conversation.Cancelled:
		if j.last.ExitCode, err = 1, context.Cause(ctx); errors.As(err, &sig) {
			j.last.ExitCode = 128 + int(sig)
		}
	case err != nil:
		j.last.ExitCode = 1
	case j.last.Outcome == conversation.Unverified:
		j.last.ExitCode = cli.StatusReview
		err = errors.New(agentrun.NotVerified + "; review them, and run `cordon verify`")
	}
	if err != nil {
		j.last.Error = err.Error()
	}
	if printErr := j.finish(j.last); printErr != nil && j.last.Outcome != conversation.Cancelled {
		return errors.Join(err, printErr)
	}
	return cli.Exit{Status: j.last.ExitCode, Err: err}
}

// conversation returns a new one or the one to resume, whose choices then stand in for missing flags.
func (j *job) conversation(ctx context.Context) (*conversation.Conversation, error) {
	r := j.Runner(runner.Config{})
	defer r.Close()
	c, err := agentrun.Conversation(r, j.Resume, j.Continue)
	switch {
	case err != nil:
		return nil, err
	case j.task == "" && c.Outcome.Final():
		return nil, fmt.Errorf("conversation %s %w; give it a task with -p", c.ID, agent.ErrNothingToDo)
	case j.task == "" && c.Busy():
		return nil, fmt.Errorf("conversation %s is still running in another process; let it finish, or end it", c.ID)
	case j.task == "": // a mode was chosen for one task, so it does not pass to the next
		j.Mode = cmp.Or(j.Mode, string(c.Mode))
	}
	j.Model = cmp.Or(j.Model, c.Model)
	j.Stage, err = agentrun.KeepStage(ctx, r, c, j.Stage)
	return c, err
}

func (j *job) work(ctx context.Context) error {
	named := agentrun.Named{Model: j.Model != "", Fast: j.FastModel != ""}
	c, err := j.conversation(ctx)
	if err != nil {
		return err
	}
	r := j.Runner(runner.Config{Flags: j.Flags.Flags})
	defer r.Close()
	s, err := r.Setting()
	if err != nil {
		return err
	} else if s.Policy.Agent.Mode == "" {
		return fmt.Errorf("the usual mode is not allowed; choose one of %v with --mode", s.Policy.AllowedModes)
	}
	if j.task != "" {
		j.task = j.skills.Task(j.task)
	}
	run, err := agentrun.Open(ctx, agentrun.Options{
		Skills: j.skills, Extra: team.Tools(s.Policy),
		Runner: r, Conversation: c, Stage: j.Stage, Named: named, Task: j.task, User: User(j.App), Emit: j.event, Notify: j.Notify,
		Capture: s.Policy.Agent.FastModel != "", // so that a script pays for no further request of the main model
	})
	if err != nil {
		return err
	}

	j.last.Stage = run.Stage()
	j.start(startEvent{Conversation: c.ID, Session: c.Session, Model: c.Model, Mode: c.Mode, Stage: j.last.Stage})
	if j.last.Result, err = run.Turn(ctx, j.task); c.Stored() {
		j.last.Conversation, j.last.Session = c.ID, c.Session
	}
	// The checkpoint ends before the answer, or it would take in what the user does next.
	var closeErr error
	if j.last.Checkpoint, closeErr = run.EndWork(); j.last.Outcome == conversation.Cancelled && closeErr != nil {
		j.Notify(closeErr.Error())
	}
	if j.answer(j.last.Answer); s.Policy.Agent.FastModel != "" {
		j.status("taking notes")
	}
	j.last.Usage = j.last.Usage.Add(run.Settle(ctx))
	run.Disconnect()
	j.last.Earlier = slices.DeleteFunc(agentrun.Checkpoints(r, c.Session), func(id string) bool { return id == j.last.Checkpoint })
	if err = errors.Join(err, closeErr); err == nil && s.Policy.Docs.AfterRun {
		j.document(ctx, r, c)
	}
	return err
}
