package workbench

import (
	"context"

	"cordon/hlmbridge"
	"cordon/hlmbridge/energy"
	"cordon/internal/tools"
)

type energyInspectInput struct {
	Action     string `json:"action"`
	Checkpoint string `json:"checkpoint,omitempty" jsonschema:"for inspect: its path from the top of the workspace"`
	ID         string `json:"id,omitempty" jsonschema:"for show and evaluate: a proposal"`
}

func energyInspect() tools.Tool {
	return tools.Define(tools.Spec{
		Name: "energy_inspect", Title: "Look at a Hopfield checkpoint", ReadOnly: true, Idempotent: true,
		Refine:      actions("status", "inspect", "show", "evaluate"),
		Description: "List the active edits and proposals (status); survey the layers of a checkpoint's active revision (inspect); show a proposal, or measure it again (evaluate).",
	}, func(ctx context.Context, c *tools.Call, in energyInspectInput) (report, error) {
		return energyBench.read(ctx, c, func(b *hlmbridge.Bench) (tools.Output, error) {
			switch in.Action {
			case "inspect":
				return energy.On(b).Inspect(ctx, in.Checkpoint)
			case "evaluate":
				return energy.On(b).Evaluate(ctx, in.ID, nil, energy.Model{})
			}
			return look(ctx, b, in.Action, in.ID)
		})
	})
}

type energyPreviewInput struct {
	Checkpoint string `json:"checkpoint" jsonschema:"its path from the top of the workspace"`
	Script     string `json:"script" jsonschema:"one command: inject or remove LAYER SEED STRENGTH in (0, 0.1], strengthen LAYER SEED FACTOR in (1, 1.1], or weaken LAYER SEED FACTOR in [0.9, 1)"`
	// The tolerance is the user's to loosen, so a model gives only the cases.
	Cases []energy.Case `json:"cases,omitempty" jsonschema:"2 to 20 texts whose loss is measured, of kind target or control and at least one of each; only if the user has configured the model's code"`
}

func energyPreview() tools.Tool {
	return tools.Define(tools.Spec{
		Name: "energy_preview", Title: "Measure an edit of a Hopfield checkpoint", ReadOnly: true,
		Description: "Make one edit, such as `inject 0 42 0.00001`, on a copy of a checkpoint, measure it, and keep it as a proposal. It activates nothing.",
	}, func(ctx context.Context, c *tools.Call, in energyPreviewInput) (report, error) {
		return energyBench.read(ctx, c, func(b *hlmbridge.Bench) (tools.Output, error) {
			var suite *energy.Suite
			if len(in.Cases) > 0 {
				suite = &energy.Suite{Cases: in.Cases}
			}
			return energy.On(b).Preview(ctx, in.Checkpoint, in.Script, suite, energy.Model{})
		})
	})
}
