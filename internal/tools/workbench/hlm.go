package workbench

import (
	"cmp"
	"context"
	"strings"

	"cordon/hlmbridge"
	"cordon/hlmbridge/hlm"
	"cordon/hlmbridge/models"
	"cordon/internal/tools"
)

type hlmInspectInput struct {
	Action string `json:"action"`
	Model  string `json:"model,omitempty" jsonschema:"for inspect, predict and compare: an installed model"`
	Prompt string `json:"prompt,omitempty" jsonschema:"for predict and compare"`
	Tokens int    `json:"tokens,omitempty" jsonschema:"for predict: how many, 1 by default"`
	ID     string `json:"id,omitempty" jsonschema:"for show and evaluate: a proposal"`
}

type installed struct {
	Models []string `json:"models"`
}

func (i installed) Text() string {
	if len(i.Models) == 0 {
		return "No model is installed. Only the user can add one, with `cordon hlm import` or `fetch`."
	}
	return "Installed: " + strings.Join(i.Models, ", ")
}

func hlmInspect() tools.Tool {
	return tools.Define(tools.Spec{
		Name: "hlm_inspect", Title: "Look at a local language model", ReadOnly: true, Idempotent: true,
		Refine: actions("models", "status", "inspect", "predict", "compare", "show", "evaluate"),
		Description: "List the installed models, or the active edits and proposals (status); describe a model and its facts (inspect); " +
			"complete a prompt (predict); give its next token without and with the active edits (compare); show a proposal, or measure it again (evaluate).",
	}, func(ctx context.Context, c *tools.Call, in hlmInspectInput) (report, error) {
		return hlmBench.read(ctx, c, func(b *hlmbridge.Bench) (tools.Output, error) {
			switch in.Action {
			case "models":
				list, err := models.In(b.Setting.Home).List()
				found := installed{[]string{}}
				for _, m := range list {
					found.Models = append(found.Models, m.Name)
				}
				return found, err
			case "inspect":
				return hlm.On(b).Inspect(ctx, in.Model)
			case "predict":
				return hlm.On(b).Predict(ctx, in.Model, in.Prompt, cmp.Or(in.Tokens, 1))
			case "compare":
				return hlm.On(b).Compare(ctx, in.Model, in.Prompt)
			case "evaluate":
				return hlm.On(b).Evaluate(ctx, in.ID)
			}
			return look(ctx, b, in.Action, in.ID)
		})
	})
}

type hlmPreviewInput struct {
	Model    string   `json:"model"`
	Script   string   `json:"script" jsonschema:"one command, with JSON strings: memorize PROMPT TARGET, correct PROMPT TARGET or forget PROMPT"`
	Controls []string `json:"controls" jsonschema:"2 to 16 other prompts whose logits must not change, such as a paraphrase and unrelated ones"`
}

func hlmPreview() tools.Tool {
	return tools.Define(tools.Spec{
		Name: "hlm_preview", Title: "Measure an edit of a language model's facts", ReadOnly: true,
		Description: `Measure one edit, such as memorize "The capital of Veldoria is" " Paris", and keep it as a proposal. It activates nothing. ` +
			"The target is one token, usually with a leading space. An edit is for that exact prompt, and teaches no paraphrase.",
	}, func(ctx context.Context, c *tools.Call, in hlmPreviewInput) (report, error) {
		return hlmBench.read(ctx, c, func(b *hlmbridge.Bench) (tools.Output, error) {
			return hlm.On(b).Preview(ctx, in.Model, in.Script, in.Controls)
		})
	})
}
