package hlm

import (
	"fmt"
	"slices"
)

// MaxFacts is how many addresses an overlay has.
const MaxFacts = 32

// Fact is one slot of an overlay.
type Fact struct {
	Prompt   string `json:"prompt"`
	Target   string `json:"target"`
	TargetID int    `json:"target_id"`
}

func slotOf(facts []Fact, prompt string) int {
	return slices.IndexFunc(facts, func(f Fact) bool { return f.Prompt == prompt })
}

// Reading is the next token of one prompt.
type Reading struct {
	Token   string  `json:"token"`
	TokenID int     `json:"token_id"`
	Margin  float64 `json:"margin"` // of its logit over the second best
	Logits  string  `json:"logits_sha256"`
	Score   float64 `json:"score"` // of the slot that matches best, from 0 to 1
	Slot    *int    `json:"slot"`  // that slot; null if there are none
	Open    bool    `json:"gate_open"`
}

// nearest returns the prompt of the fact that matches best.
func (r Reading) nearest(facts []Fact) string {
	if r.Slot == nil || *r.Slot < 0 || *r.Slot >= len(facts) {
		return ""
	}
	return facts[*r.Slot].Prompt
}

func (r Reading) holds(f Fact) bool { return r.TokenID == f.TargetID && r.Margin > 0 }

func (r Reading) sameLogits(other Reading) bool { return r.Logits != "" && r.Logits == other.Logits }

// Probe is one prompt without any overlay, with the parent's and with the candidate's.
type Probe struct {
	Base      Reading `json:"base"`
	Parent    Reading `json:"parent"`
	Candidate Reading `json:"candidate"`
}

// Survey is what an overlay makes of a list of facts and one of controls, in their order.
type Survey struct {
	Facts    []Reading `json:"facts"`
	Controls []Probe   `json:"controls"`
}

// Measured is an edit as its serialized overlay does it. The survey's facts leave out the edit's own.
type Measured struct {
	Edit        Probe  `json:"edit"`
	Calibration string `json:"calibration_sha256"`
	Survey
}

// Certificate gives the doses at which the target wins, when no other slot has a share.
type Certificate struct {
	Lower  float64  `json:"lower"`
	Upper  *float64 `json:"upper"` // null if there is no limit
	Dose   float64  `json:"dose"`
	Margin float64  `json:"margin"`
}

func (c Certificate) String() string {
	span := fmt.Sprintf("above %.4g", c.Lower)
	if c.Upper != nil {
		span = fmt.Sprintf("between %.4g and %.4g", c.Lower, *c.Upper)
	}
	return fmt.Sprintf("the target wins at any dose %s; the dose is %.4g, for a margin of %.4g", span, c.Dose, c.Margin)
}

// Calibration is fixed by a model's first edit.
type Calibration struct {
	Prompts []string `json:"prompts"` // whose hidden states were pooled
	SHA256  string   `json:"sha256"`
}

// Report is the workbench's own part of a proposal.
type Report struct {
	Edit        Edit         `json:"edit"`
	Slot        int          `json:"slot"`  // the edit's, or the one that it dropped
	Facts       []Fact       `json:"facts"` // all of the overlay's, by slot
	Controls    []string     `json:"controls"`
	Calibration Calibration  `json:"calibration"`
	Certificate *Certificate `json:"certificate"` // null for forget
	Measured    Measured     `json:"measured"`
}

// retained returns the facts that the edit must leave alone.
func (r Report) retained() []Fact {
	if r.Edit.Verb == Forget {
		return r.Facts
	}
	return slices.Delete(slices.Clone(r.Facts), r.Slot, r.Slot+1)
}

// untouched returns the prompts that were measured to have the original's logits.
func (r Report) untouched() []string {
	if r.Edit.Verb == Forget {
		return append(slices.Clone(r.Controls), r.Edit.Prompt)
	}
	return r.Controls
}
