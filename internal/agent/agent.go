// Package agent is the loop in which a model works through Cordon's tools.
//
//	a := agent.New(agent.Config{Model: m, Tools: session, Conversation: c, ...})
//	result, err := a.Turn(ctx, "Make the tests pass")
//
// It knows no terminal: it reports through events, and questions reach a person through the tools' Session.
// Nothing here confines a model. The Session, policy and the sandbox do, whatever a prompt or a summary says.
package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"cordon/internal/conversation"
	"cordon/internal/journal"
	"cordon/internal/provider"
	"cordon/internal/shield"
	"cordon/internal/tools"
	"cordon/policy"
	"cordon/runner"
)

// MaxTask is the size in bytes of the longest task.
const MaxTask = 16 << 20

// UsualContext is the size in tokens to assume of a context that nothing describes. A provider's refusal makes up for a wrong guess.
const UsualContext = 128_000

// The reasons for which a Turn does not begin.
var (
	ErrTaskTooLarge = fmt.Errorf("the task is larger than the limit of %d MiB; put the material in a file of the workspace, and name that", MaxTask>>20)
	ErrNothingToDo  = errors.New("has no interrupted turn to carry on")
	errKeyInTask    = errors.New("the task holds a provider's key, which would be saved and could reach the sandbox; take it out")
)

// ErrUnsaved means that the conversation on disk lacks the end of the turn. It is still whole in memory.
var ErrUnsaved = errors.New("the conversation could not be saved")

// Tools is what the loop needs of a tools.Session.
type Tools interface {
	Tools() []tools.Tool
	Call(context.Context, tools.Request) (tools.Result, error)
	State() tools.State
	Standing(context.Context) (tools.Standing, error)
}

// Model is a client, with the size of its model's context.
type Model struct {
	provider.Model
	Name          string
	ContextTokens int64
}

// Config describes an Agent. Only Fast, Role, Memory, Secrets and Emit are optional.
type Config struct {
	Model        Model
	Fast         Model // writes the summaries and takes the notes, instead of Model
	System       string
	Role         *Role
	Tools        Tools
	Conversation *conversation.Conversation
	Journal      Journal
	Memory       Memory
	Secrets      []string // no task may hold one

	MaxRequests, MaxTokens int64 // of each Turn

	Emit func(Event) // called on any goroutine, during a Turn and, for capture, until Settle returns
}

// Journal records a turn around do, which adds its findings. If the intent cannot be recorded, do is not called.
type Journal func(ctx context.Context, task string, do func(*journal.Facts) error) (receipt string, err error)

// Agent holds one conversation. It takes one Turn at a time.
type Agent struct {
	Config
	specs []provider.ToolSpec
	gauge gauge

	recalled   recollection
	background background
}

// New returns an Agent. It neither reads nor sends anything.
func New(config Config) *Agent {
	if config.Emit == nil {
		config.Emit = func(Event) {}
	}
	if config.Fast.Model == nil {
		config.Fast = config.Model
	}
	a := &Agent{Config: config}
	for _, t := range config.Tools.Tools() {
		schema, _ := json.Marshal(t.Input) // it was made from a type
		a.specs = append(a.specs, provider.ToolSpec{Name: t.Name, Description: t.Description, Schema: schema})
	}
	return a
}

// Result is how a turn ended.
type Result struct {
	Outcome      conversation.Outcome `json:"outcome"`
	Answer       string               `json:"answer"`                 // only a complete one
	Verification *tools.Standing      `json:"verification,omitempty"` // with an answer
	Usage        provider.Usage       `json:"usage"`
	Requests     int64                `json:"requests"` // to the main model
	Calls        int                  `json:"tool_calls"`
	Receipt      string               `json:"receipt,omitempty"`
}

// Turn gives the model a task, or with none carries on an interrupted turn, until the model answers.
// There is always a Result. Without an error its outcome is Answered or Unverified.
func (a *Agent) Turn(ctx context.Context, task string) (Result, error) {
	t := &turn{Agent: a, Result: Result{Outcome: conversation.Failed}, failures: map[string]int{}}
	if c := a.Conversation; len(task) > MaxTask {
		return t.Result, ErrTaskTooLarge
	} else if task == "" && (c.Outcome.Final() || len(c.Entries()) == 0) {
		return t.Result, fmt.Errorf("conversation %s %w", c.ID, ErrNothingToDo)
	} else if shield.New(policy.Shield{Mode: "off"}, a.Secrets...).Check(task).Withheld {
		return t.Result, errKeyInTask
	}
	a.background.makeWay()
	var ended error
	var began bool
	receipt, err := a.Journal(ctx, task, func(facts *journal.Facts) error {
		t.facts, began = facts, true
		if ended = t.end(ctx, t.run(ctx, task)); ended == nil && t.Outcome == conversation.Unverified {
			return errUnverified
		}
		return ended
	})
	t.Receipt = receipt
	switch {
	case runner.IsUnrecorded(err) && began:
		if t.Outcome = conversation.Uncertain; !errors.Is(err, tools.ErrUncertain) {
			err = fmt.Errorf("%w: %w", tools.ErrUncertain, err)
		}
	case began:
		err = ended
	case ctx.Err() != nil:
		t.Outcome = conversation.Cancelled
	}
	if err == nil && t.Outcome == conversation.Answered {
		t.takeNotes()
	}
	return t.Result, err
}

// save commits the conversation with the tools' state.
func (a *Agent) save() error {
	c := a.Conversation
	c.State = a.Tools.State()
	a.book()
	id := c.ID
	err := c.Save()
	if c.ID != id {
		a.Emit(Event{Type: Forked, Conversation: c.ID, RecoveredFrom: id,
			Text: fmt.Sprintf("warning: another writer changed or deleted conversation %s, so this one goes on as %s", id, c.ID)})
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnsaved, err)
	}
	return nil
}
