// Package hlm is the HLM workbench: it sets the next token that a frozen language model predicts for a prompt.
//
//	b, err := hlmbridge.Open(r, hlm.Kind, hlmbridge.Options{})
//	proposal, err := hlm.On(b).Preview(ctx, "distilgpt2", `memorize "The capital of Veldoria is" " Paris"`, controls)
//	_, err = b.Activate(ctx, hlmbridge.Apply, proposal.ID)
//
// An edit is a slot in an overlay between the model's last hidden state and its head. The weights never change.
// The checks cover the facts and the controls, and say nothing of any other prompt.
package hlm

import (
	"context"
	"encoding/json"
	"fmt"

	"cordon/hlmbridge"
	"cordon/hlmbridge/models"
)

const overlayFile = "overlay.safetensors"

// Kind describes the workbench to hlmbridge.Open.
var Kind = hlmbridge.Kind{
	Name: "hlm",
	Needs: []hlmbridge.Need{
		{Module: "torch"}, {Module: "numpy"}, {Module: "tokenizers"}, {Module: "safetensors"},
		{Module: "transformers", For: "Hugging Face models"},
	},
	Revision: overlayFile,
	Base: func(ctx context.Context, b *hlmbridge.Bench, name string) (string, error) {
		model, err := models.In(b.Setting.Home).Open(name)
		if err != nil {
			return "", err
		}
		defer model.Close()
		return model.Digest(), model.Verify(ctx)
	},
}

// The codes of the hlmbridge.Failure for an edit that is refused.
const (
	CodeDuplicate        = "duplicate"
	CodeMissing          = "missing"
	CodeFull             = "full"
	CodeControls         = "controls"
	CodeSeveralTokens    = "several_tokens"
	CodeAlreadyPredicted = "already_predicted"
	CodeUnreachable      = "unreachable"
	CodeInferenceOnly    = "inference_only"
)

func refuse(code, format string, args ...any) error {
	return &hlmbridge.Failure{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Workbench adds the HLM operations to a Bench of this Kind.
type Workbench struct{ *hlmbridge.Bench }

// On returns the workbench of b.
func On(b *hlmbridge.Bench) Workbench { return Workbench{b} }

// request is what Python gets. Each operation reads the fields that it needs.
type request struct {
	Model  layout `json:"model"`
	Verb   Verb   `json:"verb,omitempty"`
	Prompt string `json:"prompt,omitempty"`
	Target string `json:"target,omitempty"`
	Tokens int    `json:"tokens,omitempty"`
	Audit  *suite `json:"audit,omitempty"`
	*suite
}

type layout struct {
	Pickled   bool   `json:"pickled"`
	Weights   string `json:"weights"`
	Tokenizer string `json:"tokenizer"`
}

// suite is the prompts to measure.
type suite struct {
	Facts    []string `json:"facts"`
	Controls []string `json:"controls"`
}

func suiteOf(facts []Fact, controls []string) *suite {
	s := &suite{Facts: []string{}, Controls: controls}
	for _, fact := range facts {
		s.Facts = append(s.Facts, fact.Prompt)
	}
	return s
}

func computation(operation string, m *models.Manifest, dir string, r request) hlmbridge.Computation {
	r.Model = layout{m.Format == models.HLM5, m.Weights, m.Tokenizer}
	return hlmbridge.Computation{Operation: operation, Request: r, Inputs: map[string]string{"model": dir}, Weights: m.WeightBytes()}
}

// revision is a proposal with its report. The zero value is the model without any edit.
type revision struct {
	*hlmbridge.Proposal
	report Report
}

func revisionOf(p *hlmbridge.Proposal, err error) (revision, error) {
	r := revision{Proposal: p}
	if err != nil || p == nil {
		return r, err
	}
	if err := json.Unmarshal(p.Report, &r.report); err != nil {
		return r, fmt.Errorf("read the report of proposal %s: %w", p.ID, err)
	}
	return r, nil
}

func (r revision) id() string {
	if r.Proposal == nil {
		return ""
	}
	return r.ID
}

// session is one operation's hold on the workbench and on a model.
type session struct {
	*hlmbridge.Turn
	model *models.Model
}

func (w Workbench) open(ctx context.Context, name string, ifBusy hlmbridge.IfBusy) (session, error) {
	model, err := models.In(w.Setting.Home).Open(name)
	if err != nil {
		return session{}, err
	}
	turn, err := w.Lock(ctx, ifBusy)
	if err != nil {
		_ = model.Close() // it was only locked
	}
	return session{turn, model}, err
}

func (s session) close() {
	s.Close()
	_ = s.model.Close()
}

func (s session) active() (revision, error) {
	return revisionOf(s.Active(s.model.Name, s.model.Digest()))
}

// computation gives Python the model and these overlays, which are all hashed while it starts.
func (s session) computation(operation string, r request, overlays map[string]revision) hlmbridge.Computation {
	c := computation(operation, &s.model.Manifest, s.model.Dir, r)
	c.Verify = []hlmbridge.Verifier{s.model}
	for name, overlay := range overlays {
		if overlay.Proposal != nil {
			c.Inputs[name], c.Verify = overlay.Path(overlayFile), append(c.Verify, overlay.Proposal)
		}
	}
	return c
}
