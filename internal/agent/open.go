package agent

import (
	"context"
	"errors"
	"path/filepath"

	"cordon/internal/conversation"
	"cordon/internal/journal"
	"cordon/internal/shield"
	"cordon/internal/tools"
	"cordon/runner"
)

// Options describe an Agent that works through a Runner, within that one's policy.
type Options struct {
	Runner       *runner.Runner // the caller closes it, after the Agent
	Conversation *conversation.Conversation
	Model, Fast  Model
	Tools        []tools.Tool
	Mode         tools.Mode
	Role         *Role  // for a worker
	Stage        string // as in tools.Config
	User         tools.User
	Secrets      []string // the providers' keys
	Capture      bool     // the fast model takes notes after each answer, if policy lets it; see Agent.Settle
	Emit         func(Event)
	Notify       func(string) // for what Open itself has to say
}

// Open gives the conversation its tools and its system prompt. The caller closes the Session, after the last Turn.
func Open(ctx context.Context, o Options) (*Agent, *tools.Session, error) {
	s, err := o.Runner.Setting()
	if err != nil {
		return nil, nil, err
	}
	c := o.Conversation
	session, err := tools.Open(ctx, tools.Config{
		Runner: o.Runner, Mode: o.Mode, Tools: o.Tools, User: o.User, ID: c.Session, State: c.State, Stage: o.Stage,
		Secrets: o.Secrets, Author: o.Model.Name, NoContract: o.Role != nil,
	})
	if err != nil {
		return nil, nil, err
	}
	stage := session.State().Stage
	notes, err := o.instructions(ctx, s, stage)
	if err != nil {
		_, closeErr := session.Close()
		return nil, nil, errors.Join(err, closeErr)
	}
	c.Model, c.Mode = o.Model.Name, o.Mode
	return New(Config{
		Model: o.Model, Fast: o.Fast, Tools: session, Conversation: c, Emit: o.Emit, Secrets: o.Secrets, Role: o.Role,
		Memory:      Memory{Runner: o.Runner, Capture: o.Capture && o.Mode != tools.Plan},
		MaxRequests: s.Policy.Agent.MaxTurns, MaxTokens: s.Policy.Agent.MaxTokens,
		System: Situation{
			Workspace: s.Workspace.Root, Dir: s.Workspace.Dir, Mode: o.Mode, Staged: stage != "", Resumed: c.Stored(),
			Unattended: o.User.Approve == nil, Host: s.Policy.Execution.Mode == "host", Instructions: notes, Role: o.Role,
		}.Prompt(),
		Journal: func(ctx context.Context, task string, do func(*journal.Facts) error) (string, error) {
			op := runner.HostOperation{Kind: journal.KindAgent, Args: []string{o.Model.Name, task}, Facts: journal.Facts{Session: session.ID(), Stage: stage}}
			record, err := o.Runner.Perform(ctx, s, op, func(record *journal.Record) error { return do(&record.Facts) })
			return record.ID, err
		},
	}), session, nil
}

func (o Options) instructions(ctx context.Context, s *runner.Setting, stage string) ([]Instructions, error) {
	dir, err := filepath.Rel(s.Workspace.Root, s.Workspace.Dir)
	if err != nil {
		return nil, err
	}
	files, err := o.Runner.FilesToRead(ctx, stage)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	room := min(maxInstructions, o.Model.ContextTokens/4*bytesPerToken)
	return instructions(files.View, dir, shield.New(s.Policy.Shield, o.Secrets...), room, o.Notify), nil
}
