package energy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/opencontainers/go-digest"

	"cordon/hlmbridge"
	"cordon/internal/termtext"
	"cordon/internal/tomltext"
)

// The statuses of a Behavior.
const (
	NotRun = "not_run"
	Passed = "passed"
	Failed = "failed"
)

// Behavior is what a suite found.
type Behavior struct {
	Status string `json:"status"`
	Inputs
	Suite *Suite       `json:"suite,omitempty"` // with its tolerance filled in
	Cases []CaseResult `json:"cases,omitempty"`
}

// Inputs are the digests of what a suite's results depend on, beside the checkpoints.
type Inputs struct {
	SuiteDigest     string `json:"suite_digest,omitempty"`
	ModelCodeDigest string `json:"model_code_digest,omitempty"`
	TokenizerDigest string `json:"tokenizer_digest,omitempty"`
}

// CaseResult is one case before and after the edit.
type CaseResult struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	Reading
}

// Reading has teacher-forced losses in nats per token, and what the model would put after the text. Nil is not finite.
type Reading struct {
	Tokens          int      `json:"tokens"`
	LossBefore      *float64 `json:"loss_before"`
	LossAfter       *float64 `json:"loss_after"`
	NextTokenBefore int      `json:"next_token_before"`
	NextTokenAfter  int      `json:"next_token_after"`
	MaxLogitChange  *float64 `json:"max_logit_change"`
}

// addSuite copies the model code and the tokenizer into the draft, and notes in b what will run. What model does not
// name is the copy in earlier, which may be nil, or else what the configuration names.
func (w Workbench) addSuite(ctx context.Context, draft *hlmbridge.Draft, b *Behavior, suite *Suite, model Model, earlier *hlmbridge.Proposal) (*suiteRequest, error) {
	if suite == nil && model != (Model{}) {
		return nil, errors.New("the model code and the tokenizer serve only to run a suite; name one too, or leave them out")
	} else if suite == nil {
		return nil, nil
	} else if err := suite.check(); err != nil {
		return nil, err
	}
	b.Suite = &Suite{new(suite.tolerance()), suite.Cases}
	encoded, err := json.Marshal(b.Suite)
	if err != nil {
		return nil, fmt.Errorf("encode the suite: %w", err)
	}
	b.SuiteDigest = digest.FromBytes(encoded).String()

	add := func(file, given, configured, missing string, read func(path string) ([]byte, error)) (path, sum string, err error) {
		if given == "" && earlier != nil && earlier.Files[file] != "" {
			return inProposal(file), earlier.Files[file], nil
		} else if given == "" && configured == "" {
			return "", "", fmt.Errorf("a suite needs %s in your configuration", missing)
		}
		data, err := read(cmp.Or(given, configured))
		if err == nil {
			_, sum, err = draft.Add(ctx, file, bytes.NewReader(data), int64(len(data)))
		}
		return inDraft(file), sum, err
	}
	ask, configured := &suiteRequest{Cases: suite.Cases}, w.Setting.Policy.Energy
	ask.ModelCode, b.ModelCodeDigest, err = add(codeFile, model.Code, configured.ModelCode,
		"the model's own code; name its directory with --model-code, or as energy.model_code",
		func(path string) ([]byte, error) { return packCode(ctx, w.Setting, path) })
	if err != nil {
		return nil, err
	}
	ask.Tokenizer, b.TokenizerDigest, err = add(tokenizerFile, model.Tokenizer, configured.Tokenizer,
		"the checkpoint's tokenizer; name its file with --tokenizer, or as energy.tokenizer",
		func(path string) ([]byte, error) { return readTokenizer(w.Setting, path) })
	return ask, err
}

// judge takes a reading for each of the suite's cases. A target's loss may move either way.
func (b *Behavior) judge(readings []Reading) (checks []hlmbridge.Check, notes []string) {
	if b.Suite == nil {
		b.Status = NotRun
		return nil, []string{"behavior: not_run; without a suite, nothing says what the edit does to the model's text"}
	}
	var broken, over []string
	tolerance, worst := b.Suite.tolerance(), math.Inf(-1)
	for i, c := range b.Suite.Cases {
		r, name := readings[i], tomltext.Quote(c.Name)
		b.Cases = append(b.Cases, CaseResult{c.Name, c.Kind, r})
		rise := value(r.LossAfter) - value(r.LossBefore)
		if math.IsNaN(rise) || r.MaxLogitChange == nil {
			broken = append(broken, name)
		}
		if c.Kind == control {
			if worst = max(worst, rise); !(rise <= tolerance) {
				over = append(over, name)
			}
		}
		notes = append(notes, fmt.Sprintf("%s %s (%s, %d tokens): loss %.4f to %.4f, next token %d to %d, its logits moved by up to %.3g",
			c.Kind, name, tomltext.Quote(c.Text), r.Tokens, value(r.LossBefore), value(r.LossAfter), r.NextTokenBefore, r.NextTokenAfter, value(r.MaxLogitChange)))
	}
	outputs := check("outputs", broken == nil, "every case has a finite loss and finite logits")
	if broken != nil {
		outputs.Detail = "the loss or the logits are not finite for " + termtext.List(broken)
	}
	controls := check("controls", over == nil, "the worst change in loss is %+.4g nats per token, and the suite allows %+g", worst, tolerance)
	if over != nil {
		controls.Detail += "; over that: " + termtext.List(over)
	}
	if checks, b.Status = []hlmbridge.Check{outputs, controls}, Failed; passed(checks) {
		b.Status = Passed
	}
	return checks, append(notes, fmt.Sprintf("suite %.19s, model code %.19s, tokenizer %.19s", b.SuiteDigest, b.ModelCodeDigest, b.TokenizerDigest))
}
