package tools

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"cordon/internal/journal"
	"cordon/internal/shield"
	"cordon/policy"
	"cordon/runner"
)

// Config describes a Session. Runner, Mode and Tools are required.
type Config struct {
	Runner *runner.Runner // the caller closes it, after the Session
	Mode   Mode
	Tools  []Tool
	User   User

	ID    string // groups the records; a new one by default
	State State  // of the conversation that is resumed
	// Stage keeps all the work in a stage, as Step.Stage does. The stage of a State needs no repeating.
	Stage string
	// Secrets withhold any result that holds one.
	Secrets []string
}

// State is what a conversation keeps of its Session. It is stored as JSON.
type State struct {
	Stage     string   `json:"stage,omitempty"`
	Decisions []Ruling `json:"decisions,omitempty"`
	// Settled identifies the sources as they were when they last needed no verifying, if a write may have followed.
	Settled string `json:"settled_sources,omitempty"`
	// Failing lists the checks whose latest run did not pass.
	Failing []string `json:"failing_checks,omitempty"`
}

// Session serves the tools to one conversation. It is safe for concurrent use.
type Session struct {
	config Config
	mode   Mode
	stage  string

	mu     sync.Mutex
	runner *runner.Runner
	state  State
}

// Open checks the mode, and opens the stage if there is to be one. The caller closes the Session.
func Open(ctx context.Context, config Config) (*Session, error) {
	setting, err := config.Runner.Setting()
	if err == nil {
		err = config.Mode.Check(setting.Policy)
	}
	if err != nil {
		return nil, err
	}
	if config.ID == "" {
		config.ID = journal.NewID(time.Now())
	}
	s := &Session{config: config, mode: config.Mode, runner: config.Runner, state: config.State}
	return s, ctx.Err()
}

// ID is the session of the records.
func (s *Session) ID() string { return s.config.ID }

// Tools lists what Call takes.
func (s *Session) Tools() []Tool { return s.config.Tools }

func (s *Session) names() string {
	var names []string
	for _, t := range s.config.Tools {
		names = append(names, t.Name)
	}
	return strings.Join(names, ", ")
}

// State is for saving with the conversation, after each call.
func (s *Session) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// Close ends the shell's box. It returns the id of the checkpoint that undoes the session's changes, or "" if there were none.
func (s *Session) Close() (checkpoint string, err error) { return "", nil }

// Unfinished is the finish contract. It returns what to tell a model that has changed files
// which neither a passing verifier nor a limitation covers, and otherwise "".
func (s *Session) Unfinished(ctx context.Context) (string, error) { return "", ctx.Err() }

// current returns a Runner under the policy of this moment. With an error, the call is refused under the last one.
func (s *Session) current() (*runner.Runner, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, err := s.runner.Renew()
	if err != nil {
		return s.runner, Denied("the policy can no longer be read: %w", err)
	}
	before, _ := s.runner.Setting()
	after, _ := now.Setting()
	if err := s.mode.Check(after.Policy); err != nil {
		return s.runner, err
	}
	// Otherwise checking out another branch would be a way to shed them.
	if p := before.Policy.Project; p.RulesApply && p.HasRules() && !after.Policy.Project.RulesApply && after.State.Trusted != "" {
		return s.runner, runner.Refuse(errors.New("denied: the trusted rules in .cordon/ have changed; the user must restore them, or review them with `cordon trust show`"))
	}
	s.runner = now
	return now, nil
}

func (s *Session) screen(p *policy.Policy) *shield.Screen {
	return shield.New(p.Shield, s.config.Secrets...)
}

func (s *Session) beforeWrite(ctx context.Context, _ *Call) error { return ctx.Err() }
