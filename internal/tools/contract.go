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

// Status is how a session's changes stand under the finish contract.
type Status string

// The statuses. Only the last fails the contract.
const (
	Unchanged  Status = "unchanged"
	Passed     Status = "passed"
	Limited    Status = "limitation"
	Unverified Status = "unverified"
)

// Standing is what is known of the files as they are now.
type Standing struct {
	Status     Status   `json:"status"`
	Failing    []string `json:"failing,omitempty"` // the checks whose latest run did not pass
	NotRun     []string `json:"not_run,omitempty"` // beside those that have passed
	Limitation string   `json:"limitation,omitempty"`
}

// Reminder is what to tell a model whose changes are Unverified.
func (s Standing) Reminder() string {
	gap := "no verifier has passed since your last change"
	if len(s.Failing) > 0 {
		gap = "these checks did not pass when they last ran: " + strings.Join(s.Failing, ", ")
	}
	return "You have changed files, and " + gap + ". Call verify until it passes. If that cannot be done, call limitation. Then give your answer."
}

// Standing judges the finish contract. Once that is met, it starts anew: what the user edits before the next turn is theirs.
func (s *Session) Standing(ctx context.Context) (Standing, error) {
	state, now := s.State(), ""
	if state.Base != "" {
		now = s.sources(ctx, s.config.Runner)
	}
	standing := Standing{Status: Unchanged}
	switch {
	case ctx.Err() != nil:
		return standing, ctx.Err()
	case now == state.Base:
	case now != state.Settled:
		return Standing{Status: Unverified, Failing: state.Failing}, nil
	case state.Limitation != "":
		standing = Standing{Status: Limited, Failing: state.Failing, Limitation: state.Limitation}
	default:
		standing = Standing{Status: Passed, NotRun: state.NotRun}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = State{Stage: s.state.Stage, Decisions: s.state.Decisions}
	return standing, nil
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
func (s *Session) noteChecks(ctx context.Context, r *runner.Runner, project *verify.Project, summary *verify.Summary) {
	now := s.sources(ctx, r)
	s.mu.Lock()
	defer s.mu.Unlock()
	failing, notRun := []string{}, []string{} // State has handed out the old ones
	for _, check := range project.Checks {
		i := slices.IndexFunc(summary.Checks, func(result verify.Result) bool { return result.ID == check.ID })
		if i >= 0 && summary.Checks[i].Verdict != journal.CheckPassed || i < 0 && slices.Contains(s.state.Failing, check.ID) {
			failing = append(failing, check.ID)
		} else if i < 0 && (now != s.state.Checked || slices.Contains(s.state.NotRun, check.ID)) {
			notRun = append(notRun, check.ID)
		}
	}
	s.state.Failing, s.state.NotRun, s.state.Checked, s.state.Limitation = failing, notRun, now, ""
	if s.state.Settled = now; len(failing) > 0 {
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
			c.session.state.Settled, c.session.state.Limitation = now, in.Scope
		}
		return recorded{c.Receipt()}, err
	})
}
