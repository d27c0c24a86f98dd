package doccapture

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"cordon/internal/agent"
	"cordon/internal/conversation"
	"cordon/internal/journal"
	"cordon/runner"
)

// endless keeps the agent's loop from cutting or summarising a source. The worker has a budget of its own.
const endless = 100_000_000

// propose leaves a checked proposal in the result. With no eligible file it asks no model.
func (c *capture) propose(ctx context.Context, model agent.Model) error {
	// At three bytes to a token, with a quarter of the context left for the answer.
	w := &worker{capture: c, model: model, limit: int(min(c.limits.MaxContextBytes, model.ContextTokens*9/4))}
	task, err := w.prepare(ctx)
	if err != nil || task == "" {
		return err
	}
	if w.Session, err = c.session(ctx, w.tools()...); err != nil {
		return err
	}
	c.result.Session = w.ID()
	budget := c.setting.Policy.Agent.MaxTokens
	a := agent.New(agent.Config{
		Model: agent.Model{Model: w, Name: model.Name, ContextTokens: endless}, System: system(c.limits), Tools: w,
		Conversation: conversation.Transient(), Secrets: c.secrets, MaxRequests: c.limits.MaxTurns, MaxTokens: budget - c.Spent,
		Journal: func(ctx context.Context, task string, do func(*journal.Facts) error) (string, error) {
			op := runner.HostOperation{Kind: kind, Args: []string{model.Name, task}, Facts: journal.Facts{Session: w.ID(), Stage: c.result.Stage}}
			record, err := c.Runner.Perform(ctx, c.setting, op, func(record *journal.Record) error { return do(&record.Facts) })
			return record.ID, err
		},
	})
	limited, cancel := context.WithTimeout(ctx, c.limits.Timeout)
	defer cancel()
	turn, err := a.Turn(limited, task)
	_, closeErr := w.Close()
	switch c.result.Usage, c.result.Receipt = turn.Usage, turn.Receipt; {
	case err == nil && len(c.result.Read) == 0 && c.result.Budget.Omitted > 0: // silence would say that all is documented
		err = codeBudget.Errorf("no file fitted in a request of %d bytes; raise docs.max_context_bytes, or choose a model with a larger context", w.limit)
	case err == nil:
		if err = c.accept(turn.Answer); err != nil {
			err = fmt.Errorf("the model's proposal was refused, and nothing was written: %w; %s", err, tryAgain)
		}
	case ctx.Err() == nil && limited.Err() != nil:
		err = codeBudget.Errorf("%s had no proposal after %v; raise docs.timeout, or name fewer paths", model.Name, c.limits.Timeout)
	case turn.Outcome == conversation.Limited:
		err = codeBudget.Errorf("%s had no proposal within %d turns and %d tokens; raise docs.max_turns or agent.max_tokens", model.Name, c.limits.MaxTurns, budget)
	}
	return errors.Join(err, closeErr)
}

// prepare finds the scope, and returns the task, or "" if there is nothing to look at.
func (w *worker) prepare(ctx context.Context) (string, error) {
	r, err := w.reader(ctx, w.Runner.FilesToRead)
	if err != nil {
		return "", err
	}
	defer r.Close()
	var named, used []string
	for _, given := range w.Paths {
		if !filepath.IsAbs(given) {
			given = filepath.Join(w.setting.Workspace.Dir, given)
		}
		name, err := r.Resolve(given)
		if err != nil {
			return "", codeExcluded.Errorf("%w", err)
		}
		add(&named, filepath.Clean(name))
	}
	if w.Conversation != nil {
		w.entries = w.Conversation.Entries()
	}
	entries := w.entries
	if w.LastTurn {
		entries = lastTurn(entries)
	}
	for _, u := range uses(entries) {
		if name, err := r.Resolve(u.path); err == nil && name != "." && checkName(name, false) == nil {
			add(&used, name)
		}
	}
	if w.scope, err = r.survey(ctx, named, used, w.limits.Dirs); err != nil || w.scope == nil {
		return "", err
	}
	return w.brief(ctx, r), nil
}
