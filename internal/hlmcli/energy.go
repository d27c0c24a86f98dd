package hlmcli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"cordon/hlmbridge"
	"cordon/hlmbridge/energy"
	"cordon/internal/cli"
)

// CompleteEnergy adds the subcommands of `energy`.
func CompleteEnergy(app *cli.App, parent *cobra.Command) {
	c := commands{app, energy.Kind}
	parent.AddCommand(c.shared()...)
	parent.AddCommand(c.energyInspect(), c.energyPreview(), c.energyEvaluate())
}

func (c commands) energyInspect() *cobra.Command {
	return c.boxed("inspect [flags] CHECKPOINT", "List the Hopfield layers of a checkpoint's active revision", 1, 1,
		func(ctx context.Context, b *hlmbridge.Bench, args []string) (report, error) {
			if err := fromHere(&args[0]); err != nil {
				return nil, err
			}
			return energy.On(b).Inspect(ctx, args[0])
		})
}

func (c commands) energyPreview() (cmd *cobra.Command) {
	var model energy.Model
	cmd = c.boxed("preview [flags] CHECKPOINT SCRIPT [SUITE]", "Make one edit on a copy of a checkpoint, and measure it", 2, 3,
		func(ctx context.Context, b *hlmbridge.Bench, args []string) (report, error) {
			if len(args) == 3 && args[1] == "-" && args[2] == "-" {
				return nil, cli.Usage(cmd, "standard input can hold the script or the suite, but not both")
			}
			script, err := c.readText(ctx, "script", args[1])
			if err != nil {
				return nil, err
			}
			suite, err := c.energySuite(ctx, args[2:])
			if err == nil {
				err = fromHere(&args[0], &model.Code, &model.Tokenizer)
			}
			if err != nil {
				return nil, err
			}
			return energy.On(b).Preview(ctx, args[0], string(script), suite, model)
		})
	cmd.Example = "  echo 'inject 0 42 0.01' | cordon energy preview model.pt -\n" +
		"  cordon energy preview model.pt edit.hlm suite.json --model-code ~/hlm3 --tokenizer ~/hlm3/tokenizer.json"
	energyModelFlags(cmd, &model)
	return cmd
}

func (c commands) energyEvaluate() *cobra.Command {
	var model energy.Model
	cmd := c.boxed("evaluate [flags] ID [SUITE]", "Measure a proposal again, with its own suite or another", 1, 2,
		func(ctx context.Context, b *hlmbridge.Bench, args []string) (report, error) {
			suite, err := c.energySuite(ctx, args[1:])
			if err == nil {
				err = fromHere(&model.Code, &model.Tokenizer)
			}
			if err != nil {
				return nil, err
			}
			return energy.On(b).Evaluate(ctx, args[0], suite, model)
		})
	energyModelFlags(cmd, &model)
	return cmd
}

func energyModelFlags(cmd *cobra.Command, model *energy.Model) {
	cmd.Flags().StringVar(&model.Code, "model-code", "", "run the suite on the HLM3 code in `DIR`, outside the workspace")
	cmd.Flags().StringVar(&model.Tokenizer, "tokenizer", "", "encode the suite with the tokenizer in `FILE`, outside the workspace")
}

// energySuite reads the suite, if the remaining arguments name one.
func (c commands) energySuite(ctx context.Context, args []string) (*energy.Suite, error) {
	if len(args) == 0 {
		return nil, nil
	}
	text, err := c.readText(ctx, "suite", args[0])
	if err != nil {
		return nil, err
	}
	return energy.ParseSuite(string(text))
}

// fromHere makes each path that is given absolute. It cleans none, which would drop a link before a "..".
func fromHere(paths ...*string) error {
	here, err := os.Getwd()
	if err != nil {
		return fmt.Errorf("find the current directory: %w", err)
	}
	for _, path := range paths {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = here + "/" + *path
		}
	}
	return nil
}
