// Package worker runs one confined agent on one resolved task, and judges what comes of it.
package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cordon/internal/agent"
	"cordon/internal/agentrun"
	"cordon/internal/conversation"
	"cordon/internal/dispatch/plan"
	"cordon/internal/journal"
	"cordon/internal/provider"
	"cordon/internal/shield"
	"cordon/internal/tomltext"
	"cordon/internal/tools"
	"cordon/internal/tools/skill"
	"cordon/policy"
	"cordon/runner"
)

// SubmitTool is the tool through which a worker hands in its report. A report that is accepted ends its turn.
const SubmitTool = "submit_result"

// Options describe a worker. Runner, Task, Session, Conversation and Copy are required, and Stage for a writer.
type Options struct {
	Runner *runner.Runner // Run confines it; the caller closes it
	Task   plan.Task
	// Stage is a writer's own, which the caller has opened or forked, or one for a reader to read instead of the workspace.
	Stage   string
	Session string // in the journal
	// Conversation is an id from NewConversation. With the same one, Run carries on where the worker was, and repeats no call.
	Conversation string
	Context      []Material // from earlier workers
	// Copy is Runner.ForkStage for the checks. It is the caller's, who clears away what a crash leaves.
	Copy func(ctx context.Context, stage string) (string, error)

	MaxMode tools.Mode // if set, the mode of the agent that dispatched it
	// Budget, if set, is asked before each request, with what this Run has used so far. Its error ends the worker as Limited.
	Budget func(used provider.Usage) error
	User   tools.User // asked from Run's goroutine, so concurrent workers need a lock
	Emit   func(agent.Event)
	Notify func(string)
}

// Material is something for a worker to know. It reaches the model fenced, as data.
type Material struct {
	Label string `json:"label"`
	Text  string `json:"text"`
}

// NewConversation returns an id for Options.Conversation. The caller stores it before Run.
func NewConversation() string { return journal.NewID(time.Now()) }

// job is one Run.
type job struct {
	Options
	setting  *runner.Setting
	confined *runner.Runner
	talk     *conversation.Conversation
}

// Run returns a Result in every case. With an error the worker could not start or was interrupted, and Run can be called again.
// Without one the Result is final, though its execution may have failed. A worker that has handed in its result is only judged again.
func Run(ctx context.Context, o Options) (Result, error) {
	r := Result{Task: o.Task.ID, Stage: o.Stage, Execution: Failed, Conformance: journal.CheckUnmeasured, Quality: journal.CheckUnmeasured}
	if o.Notify == nil {
		o.Notify = func(string) {}
	}
	err := (&job{Options: o}).run(ctx, &r)
	if err != nil {
		r.Error = err.Error()
		if ctx.Err() != nil && r.Execution != Uncertain {
			r.Execution = Cancelled
		}
	}
	return r, err
}

func (j *job) run(ctx context.Context, r *Result) (err error) {
	if j.setting, err = j.Runner.Setting(); err != nil {
		return err
	} else if j.Task.Writes() && j.Stage == "" {
		return runner.NeedsStage.Errorf("the task %s writes, and has no stage", j.Task.ID)
	}
	if j.confined, err = j.Runner.Confine(runner.Confinement{Read: j.Task.Intent.ReadRoots, Write: j.Task.Intent.WriteRoots}); err != nil {
		return err
	}
	defer j.confined.Release()
	if err := j.load(ctx); err != nil {
		return err
	}
	if r.Execution = Succeeded; !j.ended() {
		r.Execution, err = j.work(ctx)
	}
	r.Conversation, r.Model, r.Receipt, r.Usage = j.talk.ID, j.talk.Model, j.talk.Worker.Receipt, j.talk.Usage
	if stop, is := errors.AsType[stopped](err); is {
		r.Error = stop.Error()
	} else if err != nil {
		return err
	}
	if err := j.conform(ctx, r); err != nil || r.Execution != Succeeded {
		return err
	}
	*r, err = Measure(ctx, j.Options, *r)
	return err
}

func (j *job) load(ctx context.Context) error {
	c, err := conversation.Store{Home: j.setting.Home}.OfWorker(j.setting.Workspace.Root, j.Conversation, j.Task.ID)
	switch j.talk = c; {
	case err != nil:
		return err
	case c.Busy():
		return fmt.Errorf("another process is running the task %s; wait for it", j.Task.ID)
	case c.Stored() && c.State.Stage != j.Stage:
		return fmt.Errorf("the task %s began in stage %q, and cannot go on in %q", j.Task.ID, c.State.Stage, j.Stage)
	case c.Stored():
		return nil
	}
	c.Session = j.Session
	_, inherited, err := j.changes(ctx)
	if len(inherited) > 0 {
		c.Add(conversation.Entry{Inherited: inherited})
	}
	return err
}

// stopped is why a turn ended with no result, where the same would happen again.
type stopped struct{ error }

// work takes the model's turn.
func (j *job) work(ctx context.Context) (Execution, error) {
	if j.talk.Outcome == conversation.Refused {
		return Failed, stopped{errors.New("the model refused the task")}
	}
	mode, err := Mode(j.setting.Policy, j.Task, j.MaxMode)
	if err = cmp.Or(err, j.setting.Policy.AllowsModel(j.Task.Model)); err != nil {
		return Failed, err
	}
	skills := skill.Grant{Names: j.Task.Recipe.Skills, Only: true}
	run, err := agentrun.Open(ctx, agentrun.Options{
		Runner: j.confined, Conversation: j.talk, Stage: j.Stage, Task: j.Task.Text, User: j.User, Emit: j.Emit, Notify: j.Notify, Skills: skills,
		Worker: &agentrun.Worker{
			Role:  agent.Role{Prompt: rolePrompt(j.Task), Reminder: reminder, Ended: j.ended, Budget: j.budget},
			Model: j.Task.Model, Mode: mode, Tools: j.tools(), Submit: j.submitTool(),
		},
	})
	if err != nil {
		return Failed, err
	}
	task := ""
	if !slices.ContainsFunc(j.talk.Entries(), conversation.Entry.IsTask) {
		task = skills.Task(j.firstMessage(shield.New(j.setting.Policy.Shield, run.Secrets...)))
	}
	timed := ctx
	if j.Task.Timeout > 0 {
		var cancel context.CancelFunc
		timed, cancel = context.WithTimeout(ctx, j.Task.Timeout)
		defer cancel()
	}
	turn, err := run.Turn(timed, task)
	j.talk.Worker.Receipt = turn.Receipt
	_, closeErr := run.Close() // no process of its own is left to change what is judged
	closeErr = errors.Join(closeErr, j.talk.Amend())
	switch {
	case turn.Outcome == conversation.Uncertain:
		return Uncertain, err
	case closeErr != nil || ctx.Err() != nil || errors.Is(err, agent.ErrUnsaved):
		return Failed, errors.Join(cmp.Or(err, ctx.Err()), closeErr)
	case err == nil:
		return Succeeded, nil
	case turn.Outcome == conversation.Cancelled:
		return TimedOut, stopped{fmt.Errorf("it ran out of its %s; give the task a longer timeout", tomltext.FormatDuration(j.Task.Timeout))}
	case turn.Outcome == conversation.Limited:
		return Limited, stopped{err}
	}
	return Failed, stopped{err}
}

// Mode returns the approval mode of a task's worker, which is no looser than most, if that is set.
func Mode(p *policy.Policy, t plan.Task, most tools.Mode) (tools.Mode, error) {
	wanted := tools.Modes
	if t.Writes() {
		wanted = []tools.Mode{tools.AutoEdit, tools.Suggest, tools.FullAuto}
	}
	for _, mode := range wanted {
		if mode.Check(p) == nil && (most == "" || slices.Index(tools.Modes, mode) <= slices.Index(tools.Modes, most)) {
			return mode, nil
		}
	}
	return "", ModeForbidden.Errorf("neither allowed_modes nor its caller's mode lets the task %s write; choose a read-only recipe, or another mode", t.ID)
}

func (j *job) tools() []string {
	return slices.DeleteFunc(slices.Concat(j.Task.Recipe.Tools, []string{"skill"}), func(name string) bool {
		return !j.Task.Writes() && (name == "write_file" || name == "edit_file")
	})
}

// budget counts over the whole conversation, so that a restart renews no limit.
func (j *job) budget(used provider.Usage) error {
	limits, recipe, turns := j.setting.Policy.Agent, j.Task.Recipe, int64(0)
	for _, e := range j.talk.Entries() {
		if e.Message != nil && e.Message.Role == provider.Assistant {
			turns++
		}
	}
	if most := min(limits.MaxTurns, cmp.Or(recipe.MaxTurns, limits.MaxTurns)); turns >= most {
		return fmt.Errorf("the worker has had its %d turns, which its recipe's max_turns and agent.max_turns set", most)
	} else if most := min(limits.MaxTokens, cmp.Or(recipe.MaxTokens, limits.MaxTokens)); j.talk.Usage.Total() >= most {
		return fmt.Errorf("the worker has used its %d tokens, which its recipe's max_tokens and agent.max_tokens set", most)
	} else if j.Budget != nil {
		return j.Budget(used)
	}
	return nil
}
