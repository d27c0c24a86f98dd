package energy

import (
	"context"
	"encoding/json"
	"fmt"

	"cordon/hlmbridge"
	"cordon/runner"
)

// draftInput is the name under which Python sees a draft's files.
const draftInput = "draft"

// candidateWritten is the progress that energy.py reports once it has closed the candidate.
const candidateWritten = "measuring the baseline"

func inDraft(name string) string { return runner.JobInputs + "/" + draftInput + "/" + name }

// request is that of the operations preview and evaluate. Its paths are the sandbox's.
type request struct {
	Baseline  string        `json:"baseline"`
	Candidate string        `json:"candidate"`
	Edit      Edit          `json:"edit"`
	Suite     *suiteRequest `json:"suite"`
}

type suiteRequest struct {
	ModelCode string `json:"model_code"`
	Tokenizer string `json:"tokenizer"`
	Cases     []Case `json:"cases"`
}

// Preview makes the script's edit on a copy of a checkpoint's active revision, measures it, and seals a proposal,
// whose Report is this package's. It activates nothing. The checkpoint is named as for Inspect, and suite may be nil.
func (w Workbench) Preview(ctx context.Context, checkpoint, script string, suite *Suite, model Model) (*hlmbridge.Proposal, error) {
	edit, err := ParseScript(script)
	if err != nil {
		return nil, err
	}
	turn, err := w.Lock(ctx, hlmbridge.Refuse)
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	if err := turn.Room(); err != nil {
		return nil, err
	}
	src, err := w.source(ctx, turn, checkpoint)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	draft, err := turn.Draft()
	if err != nil {
		return nil, err
	}
	report := Report{Edit: edit}
	ask := request{Baseline: inDraft(baselineFile), Candidate: runner.JobOutput + "/" + candidateFile, Edit: edit}
	if ask.Suite, err = w.addSuite(ctx, draft, &report.Behavior, suite, model, nil); err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	bench := *w.Bench
	bench.Progress = func(what string, done, total int64) {
		if w.Progress(what, done, total); what == candidateWritten {
			draft.HashAhead(ctx, candidateFile)
		}
	}
	var measured measurement
	run, err := bench.Compute(ctx, hlmbridge.Computation{
		Operation: "preview", Request: ask, Weights: src.Size,
		Inputs: map[string]string{draftInput: draft.Dir()}, Output: draft.Output,
		Verify: []hlmbridge.Verifier{src},
		Prepare: func(ctx context.Context) error {
			_, err := src.snapshot(ctx, draft)
			if err == nil {
				draft.SyncAhead(baselineFile)
			}
			return err
		},
	}, &measured)
	if err != nil {
		return nil, err
	}
	record := hlmbridge.Record{Subject: src.subject, Base: src.base, Parent: src.parent(), Script: edit.String(), Run: run}
	if record.Checks, record.Notes, err = report.judge(measured); err != nil {
		return nil, err
	}
	if record.Report, err = json.Marshal(report); err != nil {
		return nil, fmt.Errorf("encode the report: %w", err)
	}
	w.Progress("sealing the proposal", 0, 0)
	return draft.Seal(ctx, record, candidateFile)
}
