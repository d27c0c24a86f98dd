package hlm

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"cordon/hlmbridge"
	"cordon/hlmbridge/models"
)

// proposed is Python's answer to a preview.
type proposed struct {
	Slot        int          `json:"slot"`
	TargetID    *int         `json:"target_id"`
	Certificate *Certificate `json:"certificate"`
	Measured    Measured     `json:"measured"`
}

// Preview measures a script's edit on top of the model's active revision, and stores that as a proposal.
// One that fails its checks is stored too. An edit that is refused leaves nothing.
func (w Workbench) Preview(ctx context.Context, model, script string, controls []string) (*hlmbridge.Proposal, error) {
	edit, err := ParseScript(script)
	if err != nil {
		return nil, err
	}
	s, err := w.open(ctx, model, hlmbridge.Refuse)
	if err != nil {
		return nil, err
	}
	defer s.close()
	if s.model.Format == models.HLM5Sharded {
		return nil, refuse(CodeInferenceOnly, "%s has the form of the 3B release, which is for inference only; use predict or compare, or edit another model", model)
	}
	parent, err := s.active()
	if err != nil {
		return nil, err
	} else if err := admit(edit, controls, parent.report.Facts); err != nil {
		return nil, err
	} else if err := s.Room(); err != nil {
		return nil, err
	}
	draft, err := s.Draft()
	if err != nil {
		return nil, err
	}
	ask := request{Verb: edit.Verb, Prompt: edit.Prompt, Target: edit.Target, suite: suiteOf(parent.report.Facts, controls)}
	c := s.computation("preview", ask, map[string]revision{"parent": parent})
	c.Output = draft.Output
	var answer proposed
	record := hlmbridge.Record{Subject: model, Base: s.model.Digest(), Parent: parent.id(), Script: edit.String()}
	if record.Run, err = s.Compute(ctx, c, &answer); err != nil {
		return nil, err
	}
	report, err := parent.report.next(edit, controls, answer)
	if err != nil {
		return nil, err
	}
	record.Checks, record.Notes = report.judge(report.Measured), report.notes()
	if record.Report, err = json.Marshal(report); err != nil {
		return nil, err
	}
	return draft.Seal(ctx, record, overlayFile)
}

// admit refuses what needs no model to tell. Only the tokenizer knows whether another text has the same address.
func admit(edit Edit, controls []string, facts []Fact) error {
	switch {
	case edit.Verb == Memorize && slotOf(facts, edit.Prompt) >= 0:
		return refuse(CodeDuplicate, "a fact is at %.80q already; use correct to change it", edit.Prompt)
	case edit.Verb == Memorize && len(facts) >= MaxFacts:
		return refuse(CodeFull, "the model has %d facts, which is the limit; forget one first", MaxFacts)
	case edit.Verb != Memorize && len(facts) == 0:
		return refuse(CodeMissing, "the model has no fact to %s in this workspace; memorize one, and apply that", edit.Verb)
	}
	return checkControls(controls, edit.Prompt, facts)
}

// next returns the report of an edit to r, which is empty for a model without any.
func (r Report) next(edit Edit, controls []string, answer proposed) (Report, error) {
	next := Report{edit, answer.Slot, slices.Clone(r.Facts), controls, r.Calibration, answer.Certificate, answer.Measured}
	if next.Calibration.Prompts == nil {
		next.Calibration = Calibration{append([]string{edit.Prompt}, controls...), answer.Measured.Calibration}
	}
	slot, byText := answer.Slot, slotOf(r.Facts, edit.Prompt)
	exists := slot >= 0 && slot < len(r.Facts) && (byText < 0 || byText == slot)
	certified := answer.TargetID != nil && answer.Certificate != nil
	switch {
	case edit.Verb == Memorize && certified && slot == len(r.Facts):
		next.Facts = append(next.Facts, Fact{edit.Prompt, edit.Target, *answer.TargetID})
	case edit.Verb == Correct && certified && exists:
		next.Facts[slot] = Fact{edit.Prompt, edit.Target, *answer.TargetID}
	case edit.Verb == Forget && exists:
		next.Facts = slices.Delete(next.Facts, slot, slot+1)
	default:
		return Report{}, refuse(hlmbridge.CodeFault, "Python's answer for slot %d does not fit the edit; check the image with `cordon hlm doctor`", slot)
	}
	return next, nil
}

// Evaluation is a proposal's checks, measured again.
type Evaluation struct {
	Proposal string            `json:"proposal"`
	Passed   bool              `json:"passed"`
	Checks   []hlmbridge.Check `json:"checks"`
	Measured Measured          `json:"measured"`
	hlmbridge.Run
}

// Evaluate repeats a proposal's checks in the present runtime. It changes neither the proposal nor what is active.
func (w Workbench) Evaluate(ctx context.Context, id string) (Evaluation, error) {
	candidate, err := revisionOf(w.Find(id))
	if err != nil {
		return Evaluation{}, err
	}
	s, err := w.open(ctx, candidate.Subject, hlmbridge.Wait)
	if err != nil {
		return Evaluation{}, err
	}
	defer s.close()
	if s.model.Digest() != candidate.Base {
		return Evaluation{}, fmt.Errorf("%s has changed since proposal %s was made; preview the edit again", candidate.Subject, candidate.ID)
	}
	var parent revision
	if candidate.Parent != "" {
		if parent, err = revisionOf(w.Find(candidate.Parent)); err != nil {
			return Evaluation{}, fmt.Errorf("proposal %s is measured against its parent: %w", candidate.ID, err)
		}
	}
	e, report := Evaluation{Proposal: candidate.ID}, candidate.report
	ask := request{Prompt: report.Edit.Prompt, suite: suiteOf(report.retained(), report.Controls)}
	if e.Run, err = s.Compute(ctx, s.computation("evaluate", ask, map[string]revision{"parent": parent, "candidate": candidate}), &e.Measured); err != nil {
		return Evaluation{}, err
	}
	e.Checks = report.judge(e.Measured)
	e.Passed = len(failures(e.Checks)) == 0
	return e, nil
}

// Failed reports whether a check fails now.
func (e Evaluation) Failed() bool { return !e.Passed }

// Text is the evaluation for a person.
func (e Evaluation) Text() string {
	outcome := "fails"
	if e.Passed {
		outcome = "passes"
	}
	return hlmbridge.ChecksText(e.Checks) + fmt.Sprintf("Proposal %s %s its checks now. Nothing was changed.\n", e.Proposal, outcome)
}
