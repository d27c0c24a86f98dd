package tools

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"cordon/internal/journal"
	"cordon/internal/verify"
	"cordon/runner"
)

// Unfinished is the finish contract. It returns what to tell a model that has changed files
// which neither a passing verifier nor a limitation covers, and otherwise "".
func (s *Session) Unfinished(ctx context.Context) (string, error) {
	state := s.State()
	if state.Base == "" {
		return "", nil
	}
	now := s.sources(ctx, s.config.Runner)
	if ctx.Err() != nil {
		return "", ctx.Err()
	} else if now == state.Base || now == state.Settled {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.state.Base, s.state.Settled, s.state.Failing = "", "", nil // what the user edits before the next turn is theirs
		return "", nil
	}
	gap := "no verifier has passed since your last change"
	if len(state.Failing) > 0 {
		gap = "these checks did not pass when they last ran: " + strings.Join(state.Failing, ", ")
	}
	return "You have changed files, and " + gap + ". Call verify until it passes. If that cannot be done, call limitation. Then give your answer.", nil
}

// sources identifies the unignored files. If they cannot be read, every write counts as a change.
func (s *Session) sources(ctx context.Context, r *runner.Runner) string {
	if s.config.NoContract {
		return ""
	}
	digest, err := r.Sources(ctx, s.stage)
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		return "unread since " + s.lastWrite
	}
	return digest
}

func (s *Session) noteWrite(ctx context.Context, r *runner.Runner) {
	base := s.State().Base
	if base == "" {
		base = s.sources(ctx, r)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state.Base, s.lastWrite = base, rand.Text()
}

// noteChecks takes the sources as the checks left them, or one that writes a report could never settle them.
func (s *Session) noteChecks(ctx context.Context, r *runner.Runner, summary *verify.Summary) {
	now := s.sources(ctx, r)
	s.mu.Lock()
	defer s.mu.Unlock()
	failing := slices.Clone(s.state.Failing)
	for _, check := range summary.Checks {
		if failing = slices.DeleteFunc(failing, func(id string) bool { return id == check.ID }); check.Verdict != journal.CheckPassed {
			failing = append(failing, check.ID)
		}
	}
	if s.state.Failing, s.state.Settled = failing, now; len(failing) > 0 {
		s.state.Settled = ""
	}
}

type limitation struct {
	Scope  string   `json:"scope" jsonschema:"what could not be verified, in one sentence"`
	Reason string   `json:"reason"`
	Paths  []string `json:"paths,omitempty" jsonschema:"the files left unverified, from the top of the workspace"`
}

type recorded struct {
	Receipt string `json:"receipt"`
}

func (r recorded) Text() string {
	return "Recorded, with the receipt " + r.Receipt + ". Say in your answer what is unverified."
}

func limitationTool() Tool {
	return Define(Spec{
		Name: "limitation", Title: "Record what could not be verified", ReadOnly: true,
		Description: "Record that you changed files and could not get verify to pass on them. Call it once, after your last change and before your answer.",
		Refine: func(properties map[string]*jsonschema.Schema) {
			properties["reason"].Enum = Enum("no-runner", "blocked", "out-of-scope", "environment", "other")
		},
	}, func(ctx context.Context, c *Call, in limitation) (recorded, error) {
		if err := sized("scope", in.Scope, 4096); err != nil {
			return recorded{}, err
		}
		err := c.act(ctx, Action{}, func(record *journal.Record) error {
			record.Note(journal.TagNoValidation, fmt.Sprintf("the model said that it could not verify its change (%s)", in.Reason))
			return nil
		})
		if err == nil {
			now := c.session.sources(ctx, c.Runner)
			c.session.mu.Lock()
			defer c.session.mu.Unlock()
			c.session.state.Settled = now
		}
		return recorded{c.Receipt()}, err
	})
}
