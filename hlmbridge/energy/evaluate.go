package energy

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"cordon/hlmbridge"
	"cordon/internal/termtext"
	"cordon/runner"
)

// Evaluation is a proposal measured again.
type Evaluation struct {
	Proposal string `json:"proposal"`
	Subject  string `json:"subject"`
	Script   string `json:"script"`
	hlmbridge.Run
	Passed bool              `json:"passed"`
	Checks []hlmbridge.Check `json:"checks"`
	Notes  []string          `json:"notes"`
	Report Report            `json:"report"`
}

// Evaluate measures a proposal's baseline and candidate again, and changes nothing. A nil suite stands for the
// preview's, and what model leaves empty for the preview's own copy.
func (w Workbench) Evaluate(ctx context.Context, id string, suite *Suite, model Model) (*Evaluation, error) {
	turn, err := w.Lock(ctx, hlmbridge.Wait)
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	p, err := w.Find(id)
	if err != nil {
		return nil, err
	}
	var stored Report
	if err := json.Unmarshal(p.Report, &stored); err != nil {
		return nil, fmt.Errorf("read the report of proposal %s: %w", p.ID, err)
	} else if suite == nil {
		suite = stored.Behavior.Suite
	}
	draft, err := turn.Draft()
	if err != nil {
		return nil, err
	}
	e := &Evaluation{Proposal: p.ID, Subject: p.Subject, Script: p.Script, Report: Report{Edit: stored.Edit}}
	ask := request{Baseline: inProposal(baselineFile), Candidate: inProposal(candidateFile), Edit: stored.Edit}
	if ask.Suite, err = w.addSuite(ctx, draft, &e.Report.Behavior, suite, model, p); err != nil {
		return nil, err
	}
	c := hlmbridge.Computation{
		Operation: "evaluate", Request: ask,
		Inputs: map[string]string{draftInput: draft.Dir(), proposalInput: p.Path("")},
		// The model code runs only once it is known to be the preview's.
		Prepare: func(ctx context.Context) error { return p.Verify(ctx) },
	}
	if info, err := os.Stat(p.Path(baselineFile)); err == nil { // otherwise Verify says what is wrong
		c.Weights = info.Size()
	}
	var measured measurement
	if e.Run, err = w.Compute(ctx, c, &measured); err != nil {
		return nil, err
	}
	measured.Package = stored.Package
	if e.Checks, e.Notes, err = e.Report.judge(measured); err != nil {
		return nil, err
	}
	e.Passed = passed(e.Checks)
	if !e.Runtime.Same(p.Runtime) {
		e.Notes = append(e.Notes, "the preview was measured in another image, or by another version of Cordon")
	}
	if now, then := e.Report.Behavior, stored.Behavior; now.Inputs != then.Inputs {
		e.Notes = append(e.Notes, "this suite, model code or tokenizer is not the preview's; to have apply depend on them, preview the edit with them")
	}
	return e, nil
}

const proposalInput = "proposal"

func inProposal(name string) string { return runner.JobInputs + "/" + proposalInput + "/" + name }

// Failed reports whether a check failed this time.
func (e *Evaluation) Failed() bool { return !e.Passed }

// Text is the evaluation for a person.
func (e *Evaluation) Text() string {
	var text strings.Builder
	fmt.Fprintf(&text, "proposal  %s\nof        %s\nscript    %s\n", e.Proposal, termtext.Line(e.Subject), e.Script)
	text.WriteString(hlmbridge.ChecksText(e.Checks))
	for _, note := range e.Notes {
		text.WriteString("note  " + termtext.Line(note) + "\n")
	}
	if e.Passed {
		return text.String() + "It passed. The proposal is unchanged.\n"
	}
	return text.String() + "It failed. The proposal is unchanged, and keeps its preview's verdict.\n"
}
