package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"cordon/internal/checkpoint"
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
	// Author, such as the model's name, is credited in the trailers of commits.
	Author string
	// NoContract spares the hashing that Standing needs, for a caller that has no say in when its model stops.
	NoContract bool
}

// State is what a conversation keeps of its Session. It is stored as JSON.
type State struct {
	Stage     string   `json:"stage,omitempty"`
	Decisions []Ruling `json:"decisions,omitempty"`
	// Base identifies the sources before the first write that the finish contract has yet to account for.
	Base string `json:"base_sources,omitempty"`
	// Settled identifies those that the verifiers last passed, or for which a limitation was given.
	Settled string `json:"settled_sources,omitempty"`
	// Failing lists the checks whose latest run did not pass.
	Failing []string `json:"failing_checks,omitempty"`
	// NotRun lists those that have not run on the sources that Checked identifies, which are the last that any ran on.
	NotRun  []string `json:"checks_not_run,omitempty"`
	Checked string   `json:"checked_sources,omitempty"`
	// Limitation is the scope of the one that settled the sources, if one did.
	Limitation string `json:"limitation,omitempty"`
}

// Session serves the tools to one conversation. It is safe for concurrent use.
type Session struct {
	config  Config
	mode    Mode
	stage   string
	box     *runner.SharedBox
	gitTurn chan struct{} // held by a Git step that can write

	writing    sync.Mutex // held while the first write is prepared
	checkpoint *checkpoint.Checkpoint

	mu        sync.Mutex
	runner    *runner.Runner
	state     State
	lastWrite string // differs after each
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
	s := &Session{config: config, mode: config.Mode, runner: config.Runner, state: config.State, box: config.Runner.Share(), gitTurn: make(chan struct{}, 1)}
	if which := cmp.Or(config.State.Stage, config.Stage); which != "" {
		if s.stage, err = config.Runner.OpenStage(ctx, which); err != nil {
			return nil, err
		}
		s.state.Stage = s.stage
	}
	return s, nil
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
// Every call must have returned.
func (s *Session) Close() (undo string, err error) {
	err = s.box.Close()
	s.config.Runner.Wait() // the boxes of Git steps and verifiers hold the stage until they are gone
	s.config.Runner.Release()
	if s.checkpoint == nil {
		return "", err
	}
	kept, finishErr := s.checkpoint.Finish(context.Background())
	if kept {
		undo = s.checkpoint.ID
	}
	s.checkpoint = nil
	return undo, errors.Join(err, finishErr)
}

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

// beforeWrite notes what the finish contract and an undo start from. A stage needs no checkpoint.
func (s *Session) beforeWrite(ctx context.Context, c *Call) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.stage == "" && s.checkpoint == nil {
		c.Progress("taking a checkpoint")
		taken, err := checkpoint.Take(ctx, c.Runner, s.ID())
		if err != nil {
			return fmt.Errorf("nothing was changed, because it could not have been undone: %w", err)
		}
		s.checkpoint = taken
		c.Progress(c.facts.Tool + " is running")
	}
	if s.checkpoint != nil {
		c.ended = s.checkpoint.Busy()
	}
	if s.noteWrite(ctx, c.Runner); c.request.SaveState != nil {
		return c.request.SaveState()
	}
	return nil
}
