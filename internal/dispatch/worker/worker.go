// Package worker runs one confined agent on one resolved task, and judges what comes of it.
package worker

import (
	"context"
	"errors"
	"time"

	"cordon/internal/agent"
	"cordon/internal/dispatch/plan"
	"cordon/internal/journal"
	"cordon/internal/provider"
	"cordon/internal/tools"
	"cordon/runner"
)

// SubmitTool is the tool through which a worker hands in its report. A report that is accepted ends its turn.
const SubmitTool = "submit_result"

// Options describe a worker. Runner, Task, Session and Conversation are required, and Stage for a writer.
type Options struct {
	Runner *runner.Runner // Run confines it; the caller closes it
	Task   plan.Task
	// Stage is a writer's own, which the caller has opened or forked, or one for a reader to read instead of the workspace.
	Stage   string
	Session string // in the journal
	// Conversation is an id from NewConversation. With the same one, Run carries on where the worker was, and repeats no call.
	Conversation string
	Context      []Material // from earlier workers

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

// Run returns a Result in every case. With an error the worker could not start or was interrupted, and Run can be called again.
// Without one the Result is final, though its execution may have failed.
func Run(ctx context.Context, o Options) (Result, error) {
	return Result{}, errors.ErrUnsupported
}

// Measure runs the task's checks again on the result's stage, and replaces its Quality, Checks and Content. It calls no provider.
func Measure(ctx context.Context, o Options, r Result) (Result, error) {
	return r, errors.ErrUnsupported
}
