package dispatch

import (
	"cmp"
	"context"
	"errors"

	"cordon/internal/evidence"
	"cordon/internal/handoff"
	"cordon/internal/journal"
	"cordon/runner"
)

// bundle seals the handoff's decisions and the ending, and gathers the whole session.
func (c *coordinator) bundle(ctx context.Context, status Status) (string, error) {
	for _, d := range c.record.Info().Decisions {
		about := journal.Hash(append([]string{d.Basis}, d.Moved...)...)
		if err := c.decide(ctx, about, "", journal.Decision{Gate: "handoff", Verdict: string(d.Outcome)}); err != nil {
			return "", err
		}
	}
	if err := c.decide(ctx, string(c.state.Land), "", journal.Decision{Gate: "dispatch", Verdict: string(status)}); err != nil {
		return "", err
	}
	progress := c.Runner.Progress().Of("gathering the evidence")
	made, _, err := evidence.Make(ctx, c.Runner, evidence.Source{Kind: evidence.Session, ID: c.session}, func(_ string, done, total int64) {
		if progress != nil {
			progress(done, total)
		}
	})
	if err != nil {
		return "", err
	}
	return made.ID, nil
}

// gated calls do, which passes the handoff's gate. Drift holds the work, unless the user has accepted just that.
func (c *coordinator) gated(do func() error) error {
	err := do()
	if drift, is := errors.AsType[*handoff.Drift](err); is && drift.Key() == c.offered {
		if err = c.record.Accept(drift); err == nil {
			err = do()
		}
	}
	if drift, is := errors.AsType[*handoff.Drift](err); is {
		return &stop{err, Held, drift.Key()}
	}
	return err
}

// hold stops the work for why, unless the user has given their word on this very decision.
func (c *coordinator) hold(ctx context.Context, gate string, w Worker, why error) error {
	d := journal.Decision{Gate: gate, Verdict: "accepted", Worker: w.Name, Sources: w.Content}
	key := decisionKey("", d)
	if key == c.offered || c.decided(key) {
		return c.decide(ctx, "", w.Stage, d)
	}
	d.Verdict = "hold"
	return cmp.Or(c.decide(ctx, "", w.Stage, d), error(&stop{why, Held, key}))
}

func decisionKey(about string, d journal.Decision) string {
	return journal.Hash(about, d.Gate, d.Verdict, d.Worker, d.Sources)
}

// decide puts a decision in the journal, once. about tells apart those that look alike there.
func (c *coordinator) decide(ctx context.Context, about, stage string, d journal.Decision) error {
	key := decisionKey(about, d)
	s, err := c.Runner.Setting()
	if err != nil || c.decided(key) {
		return err
	}
	op := runner.HostOperation{Kind: "dispatch", Args: []string{c.id, key}, Facts: journal.Facts{Session: c.session, Stage: stage, Decision: &d}}
	if _, err := c.Runner.Perform(ctx, s, op, func(*journal.Record) error { return nil }); err != nil {
		return err
	}
	return c.update(func(s *state) { s.Decided = append(s.Decided, key) })
}
