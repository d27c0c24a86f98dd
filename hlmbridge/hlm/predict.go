package hlm

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"cordon/hlmbridge"
)

// MaxTokens is the longest completion.
const MaxTokens = 256

// Query is a prompt, and what answered it.
type Query struct {
	Model    string `json:"model"`
	Revision string `json:"revision"` // the active one, or ""
	Prompt   string `json:"prompt"`
	// Audit is set if another runtime had measured the revision, whose facts and controls were then found to hold still.
	Audit *Survey `json:"audit,omitempty"`
	hlmbridge.Run

	facts []Fact
}

// ask runs an operation under the active revision, and decodes its answer into result, of which q is a part.
func (w Workbench) ask(ctx context.Context, operation string, tokens int, q *Query, result any) error {
	if err := checkText("the prompt", q.Prompt); err != nil {
		return err
	}
	s, err := w.open(ctx, q.Model, hlmbridge.Wait)
	if err != nil {
		return err
	}
	defer s.close()
	active, err := s.active()
	if err != nil {
		return err
	}
	now, err := s.Runtime()
	if err != nil {
		return err
	}
	q.Revision, q.facts = active.id(), active.report.Facts
	r := request{Prompt: q.Prompt, Tokens: tokens}
	if active.Proposal != nil && !now.Same(active.Runtime) {
		r.Audit = suiteOf(active.report.Facts, active.report.untouched())
	}
	if q.Run, err = s.Compute(ctx, s.computation(operation, r, map[string]revision{"active": active}), result); err != nil || r.Audit == nil {
		return err
	}
	return active.stillHolds(*cmp.Or(q.Audit, &Survey{}))
}

func (r revision) stillHolds(s Survey) error {
	failed := failures([]hlmbridge.Check{judgeFacts(r.report.Facts, s.Facts), judgeControls(r.report.untouched(), s.Controls)})
	if len(failed) == 0 {
		return nil
	}
	return fmt.Errorf("revision %s was measured by another image or version of Cordon, and does not hold in this one: %s; "+
		"go back to the image %.19s, or drop the edits with `cordon hlm restore --all %[1]s` and preview them again", r.ID, failed[0].Detail, r.Runtime.Image)
}

// Prediction is a prompt's likeliest continuation.
type Prediction struct {
	Query
	Completion string    `json:"completion"`
	Tokens     []Reading `json:"tokens"`
}

// Predict continues a prompt by this many tokens, or until the model ends the text.
func (w Workbench) Predict(ctx context.Context, model, prompt string, tokens int) (Prediction, error) {
	if tokens < 1 || tokens > MaxTokens {
		return Prediction{}, fmt.Errorf("a completion has 1 to %d tokens, not %d", MaxTokens, tokens)
	}
	p := Prediction{Query: Query{Model: model, Prompt: prompt}}
	if err := w.ask(ctx, "predict", tokens, &p.Query, &p); err != nil {
		return Prediction{}, err
	}
	return p, nil
}

// Text is the prompt with its completion.
func (p Prediction) Text() string { return p.Prompt + p.Completion + "\n" }

// Comparison is one prompt without the active revision, and with it.
type Comparison struct {
	Query
	Base               Reading `json:"base"`
	Active             Reading `json:"active"`
	Changed            Changed `json:"changed"`
	MaxLogitDifference float64 `json:"max_logit_difference"`
}

// Changed says what the active revision does to a prompt.
type Changed struct {
	Token  bool `json:"token"`
	Logits bool `json:"logits"`
}

// Compare measures both in one load of the model.
func (w Workbench) Compare(ctx context.Context, model, prompt string) (Comparison, error) {
	c := Comparison{Query: Query{Model: model, Prompt: prompt}}
	if err := w.ask(ctx, "compare", 0, &c.Query, &c); err != nil {
		return Comparison{}, err
	}
	c.Changed = Changed{c.Base.TokenID != c.Active.TokenID, !c.Active.sameLogits(c.Base)}
	return c, nil
}

// Text is the comparison for a person.
func (c Comparison) Text() string {
	var text strings.Builder
	row := func(name string, r Reading) {
		fmt.Fprintf(&text, "%-9s %q (token %d), margin %.4g, logits %.12s\n", name, r.Token, r.TokenID, r.Margin, r.Logits)
	}
	row("original", c.Base)
	row("active", c.Active)
	switch {
	case c.Revision == "":
		text.WriteString("No edit is active.\n")
	case c.Changed.Logits:
		fmt.Fprintf(&text, "The logits differ by up to %.4g%s (score %.4f).\n", c.MaxLogitDifference, because(c.Active, c.facts), c.Active.Score)
	default:
		fmt.Fprintf(&text, "The logits are bit-identical. The best gate score is %.4f.\n", c.Active.Score)
	}
	if c.Revision != "" {
		fmt.Fprintf(&text, "`cordon hlm evaluate %s` measures every fact and control.\n", c.Revision)
	}
	return text.String()
}
