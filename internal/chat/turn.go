package chat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cordon/internal/agent"
	"cordon/internal/agentrun"
	"cordon/internal/conversation"
	"cordon/internal/tools"
	"cordon/internal/tools/team"
	"cordon/runner"
)

// notesPatience is how long a change of mode, model or conversation waits for notes that are being taken.
const notesPatience = 15 * time.Second

// open is the agent under one policy, mode, model and conversation.
type open struct {
	*agentrun.Run
	runner  *runner.Runner
	setting *runner.Setting
	events  *events
	advised bool // the user has been told how to review its changes
}

// stale reports whether policy has changed, after which the transports refuse every request.
func (o *open) stale() bool {
	now, err := o.runner.Reload(o.setting)
	return err != nil || now.Digest() != o.setting.Policy.Digest()
}

// prepare has the agent open for a task.
func (c *Chat) prepare(ctx context.Context, task string) error {
	if err := c.keep(); err != nil {
		return err
	} else if err := c.refresh(ctx); err != nil {
		return err
	} else if err := c.ready(); err != nil || c.open != nil {
		return err
	}
	c.display.activity("opening the model")
	r := c.runner(c.flags())
	o, err := c.openWith(ctx, r, task)
	if moved, is := errors.AsType[*agentrun.MovedError](err); is && !moved.Fast {
		err = fmt.Errorf("%s; restore the earlier setting, or agree with /model %s", moved.Fact(), moved.Model)
	}
	if err != nil {
		return errors.Join(err, r.Close())
	}
	c.open, c.model, c.stage, c.named = o, o.Model.Name, o.Stage(), agentrun.Named{}
	c.sessions = append(c.sessions, c.conversation.Session)
	c.noteStage()
	c.showStatus()
	return nil
}

func (c *Chat) openWith(ctx context.Context, r *runner.Runner, task string) (*open, error) {
	s, err := r.Setting()
	if err != nil {
		return nil, err
	}
	stage, err := agentrun.KeepStage(ctx, r, c.conversation, c.stage)
	if err != nil {
		return nil, err
	}
	news := &events{display: &c.display, runner: r}
	news.told.Store(c.projectNotice, true)
	run, err := agentrun.Open(ctx, agentrun.Options{
		Runner: r, Conversation: c.conversation, Stage: stage, Named: c.named, Task: task, Capture: true, Extra: team.Tools(s.Policy),
		User: tools.User{Approve: c.approve, Answer: c.answer}, Emit: news.show, Notify: news.once, Skills: c.namedSkills(),
	})
	return &open{Run: run, runner: r, setting: s, events: news}, err
}

// release closes the agent, and returns the checkpoint of its changes, if it has one.
func (c *Chat) release(ctx context.Context) (undo string, err error) {
	o := c.open
	if o == nil {
		return "", nil
	}
	c.open = nil
	ctx, stop := context.WithTimeout(ctx, notesPatience)
	defer stop()
	slow := time.AfterFunc(200*time.Millisecond, func() { c.display.activity("waiting for the model's notes") })
	o.Settle(ctx)
	slow.Stop()
	c.display.activity("")
	undo, err = o.Close()
	return undo, errors.Join(err, o.runner.Close())
}

// rest is release while the terminal runs.
func (c *Chat) rest(ctx context.Context) error {
	undo, err := c.release(ctx)
	if undo != "" {
		c.display.notify(fmt.Sprintf("the changes so far are in checkpoint %s: /checkpoint diff %[1]s shows them, and /checkpoint undo %[1]s takes them back", undo))
	}
	return err
}

// carryOn is /continue.
func (c *Chat) carryOn(ctx context.Context, _ []string) error {
	if v := c.conversation; len(v.Entries()) == 0 || v.Outcome.Final() {
		return errors.New("there is no interrupted turn to carry on; give a task")
	} else if c.elsewhere {
		return fmt.Errorf("another process was running this turn; once that has ended, load it again with /resume %s", v.ID)
	}
	return c.turn(ctx, "")
}

// turn runs a task, or with none the interrupted turn.
func (c *Chat) turn(ctx context.Context, task string) error {
	if len(task) > agent.MaxTask {
		return kept{agent.ErrTaskTooLarge}
	}
	v, refuse := c.conversation, func(err error) error { return err }
	if task != "" {
		echo := c.display.echo(task)
		refuse = func(err error) error {
			c.display.Remove(echo)
			return kept{err}
		}
	}
	if err := c.prepare(ctx, task); err != nil {
		return refuse(err)
	}
	c.open.events.begin()
	before := len(v.Entries())
	result, err := c.open.Turn(ctx, task)
	if task != "" && !slices.ContainsFunc(v.Entries()[before:], conversation.Entry.IsTask) {
		return refuse(err)
	}
	c.elsewhere = false
	c.showStatus()
	c.conclude(result)
	return errors.Join(c.explain(result, err), c.refresh(context.WithoutCancel(ctx)))
}

// conclude says how the changes stand.
func (c *Chat) conclude(result agent.Result) {
	standing := result.Verification
	if standing == nil {
		return
	}
	for _, caveat := range agentrun.Caveats(*standing) {
		c.display.notify(caveat)
	}
	if standing.Status == tools.Unverified {
		c.display.notify(agentrun.NotVerified + "; review them, and run /verify")
	}
	if standing.Status == tools.Unchanged || c.open.advised {
		return
	} else if c.open.advised = true; c.stage != "" {
		c.display.notify("the work is in stage " + c.stage + ": /stage diff shows it, and /stage apply takes it")
	} else {
		c.display.notify("/checkpoint diff shows the changes, and /checkpoint undo takes them back")
	}
}

// explain adds the way on to a turn's error.
func (c *Chat) explain(result agent.Result, err error) error {
	switch {
	case err == nil:
		return nil
	case c.conversation.Unsaved():
		return fmt.Errorf("%w\n%s", err, unsavedAdvice)
	case result.Outcome == conversation.Cancelled:
		c.display.notify("interrupted; /continue carries the turn on")
		return nil
	case result.Outcome.Final():
		return err
	}
	return fmt.Errorf("%w\n/continue carries the turn on", err)
}
