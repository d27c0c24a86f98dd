package hlm

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"cordon/hlmbridge"
)

// judge turns measurements of the report's edit into the conditions for applying it.
func (r Report) judge(m Measured) []hlmbridge.Check {
	calibration := hlmbridge.Check{Name: "calibration", Detail: "it is not that of the first edit"}
	if calibration.Passed = m.Calibration != "" && m.Calibration == r.Calibration.SHA256; calibration.Passed {
		calibration.Detail = fmt.Sprintf("from the %d prompts of the first edit", len(r.Calibration.Prompts))
	}
	return []hlmbridge.Check{r.judgeEdit(m.Edit), judgeFacts(r.retained(), m.Facts), judgeControls(r.Controls, m.Controls), calibration}
}

func (r Report) judgeEdit(p Probe) hlmbridge.Check {
	if r.Edit.Verb == Forget {
		if p.Candidate.sameLogits(p.Base) {
			return hlmbridge.Check{Name: "forgotten", Passed: true, Detail: fmt.Sprintf("the logits are the original's again, which predict %q", p.Base.Token)}
		}
		return hlmbridge.Check{Name: "forgotten", Detail: "the logits are not the original's" + because(p.Candidate, r.Facts)}
	}
	fact := r.Facts[r.Slot]
	if p.Candidate.holds(fact) {
		return hlmbridge.Check{Name: "target", Passed: true, Detail: fmt.Sprintf("%q wins by %.4g, in place of %q", fact.Target, p.Candidate.Margin, p.Parent.Token)}
	}
	return hlmbridge.Check{Name: "target", Detail: fmt.Sprintf("%q wins by %.4g, and not %q", p.Candidate.Token, p.Candidate.Margin, fact.Target)}
}

// At this score, a second slot has a twentieth of the share of one that matches exactly.
const mixing = 0.7

// notes are what a reviewer should know beside the checks.
func (r Report) notes() []string {
	if r.Certificate == nil {
		return nil
	}
	notes := []string{r.Certificate.String(), "a prompt that resembles this one may change too, unless it is a control"}
	if before := r.Measured.Edit.Parent; r.Edit.Verb == Memorize && before.Score >= mixing {
		notes = append(notes, fmt.Sprintf("the prompt scores %.4f at the fact %.80q, so their targets compete; other wording would keep them apart",
			before.Score, before.nearest(r.Facts)))
	}
	return notes
}

// because names the fact that opened the gate.
func because(r Reading, facts []Fact) string {
	if !r.Open {
		return ""
	}
	return fmt.Sprintf(", since the prompt opens the gate of %.80q", r.nearest(facts))
}

func judgeFacts(facts []Fact, readings []Reading) hlmbridge.Check {
	const name = "other facts"
	if len(readings) != len(facts) {
		return unmeasured(name, len(readings), len(facts))
	} else if len(facts) == 0 {
		return hlmbridge.Check{Name: name, Passed: true, Detail: "there are none"}
	}
	var faults []string
	least := math.Inf(1)
	for i, fact := range facts {
		if least = min(least, readings[i].Margin); !readings[i].holds(fact) {
			faults = append(faults, fmt.Sprintf("%.80q gives %q by %.4g, and not %q", fact.Prompt, readings[i].Token, readings[i].Margin, fact.Target))
		}
	}
	return verdict(name, faults, fmt.Sprintf("%d of %[1]d hold, by a margin of at least %.4g", len(facts), least))
}

func judgeControls(controls []string, probes []Probe) hlmbridge.Check {
	const name = "controls"
	if len(probes) != len(controls) {
		return unmeasured(name, len(probes), len(controls))
	}
	var faults []string
	var closest float64
	for i, p := range probes {
		closest = max(closest, p.Candidate.Score)
		if !p.Candidate.sameLogits(p.Base) {
			faults = append(faults, fmt.Sprintf("%.80q has other logits than the original, with a gate score of %.4f", controls[i], p.Candidate.Score))
		} else if !p.Candidate.sameLogits(p.Parent) {
			faults = append(faults, fmt.Sprintf("%.80q has other logits than the parent, where its gate score is %.4f", controls[i], p.Parent.Score))
		}
	}
	return verdict(name, faults, fmt.Sprintf("%d of %[1]d are bit-identical to the parent and the original; the highest gate score is %.4f", len(controls), closest))
}

func unmeasured(name string, got, want int) hlmbridge.Check {
	return hlmbridge.Check{Name: name, Detail: fmt.Sprintf("%d were measured, and there are %d", got, want)}
}

func verdict(name string, faults []string, otherwise string) hlmbridge.Check {
	if len(faults) > 0 {
		return hlmbridge.Check{Name: name, Detail: strings.Join(faults, "; ")}
	}
	return hlmbridge.Check{Name: name, Passed: true, Detail: otherwise}
}

func failures(checks []hlmbridge.Check) []hlmbridge.Check {
	return slices.DeleteFunc(slices.Clone(checks), func(c hlmbridge.Check) bool { return c.Passed })
}
