package hlmcli

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"cordon/hlmbridge"
	"cordon/hlmbridge/hlm"
	"cordon/internal/cli"
)

// hlmOperations returns the commands that load a model.
func (c commands) hlmOperations() []*cobra.Command {
	return []*cobra.Command{
		c.boxed("inspect [flags] MODEL", "Load a model, and describe it and its facts", 1, 1,
			func(ctx context.Context, b *hlmbridge.Bench, args []string) (report, error) {
				return hlm.On(b).Inspect(ctx, args[0])
			}),
		c.hlmPredict(),
		c.boxed("compare [flags] MODEL PROMPT", "Show a prompt's next token without the active edits, and with them", 2, 2,
			func(ctx context.Context, b *hlmbridge.Bench, args []string) (report, error) {
				return hlm.On(b).Compare(ctx, args[0], args[1])
			}),
		c.hlmPreview(),
		c.boxed("evaluate [flags] ID", "Repeat a proposal's checks", 1, 1,
			func(ctx context.Context, b *hlmbridge.Bench, args []string) (report, error) {
				return hlm.On(b).Evaluate(ctx, args[0])
			}),
	}
}

func (c commands) hlmPredict() (cmd *cobra.Command) {
	cmd = c.boxed("predict [flags] MODEL PROMPT [TOKENS]", "Continue a prompt by one token or more, with the active edits", 2, 3,
		func(ctx context.Context, b *hlmbridge.Bench, args []string) (report, error) {
			tokens := 1
			if len(args) == 3 {
				if tokens, _ = strconv.Atoi(args[2]); tokens < 1 || tokens > hlm.MaxTokens {
					return nil, cli.Usage(cmd, "TOKENS is a number from 1 to %d, not %.40q; put the prompt in quotes", hlm.MaxTokens, args[2])
				}
			}
			return hlm.On(b).Predict(ctx, args[0], args[1], tokens)
		})
	return cmd
}

func (c commands) hlmPreview() (cmd *cobra.Command) {
	cmd = c.boxed("preview [flags] MODEL SCRIPT CONTROLS", "Measure one edit, and keep it as a proposal", 3, 3,
		func(ctx context.Context, b *hlmbridge.Bench, args []string) (report, error) {
			if args[1] == "-" && args[2] == "-" {
				return nil, cli.Usage(cmd, "only one of SCRIPT and CONTROLS can be standard input")
			}
			script, err := c.readText(ctx, "script", args[1])
			if err != nil {
				return nil, err
			}
			data, err := c.readText(ctx, "controls", args[2])
			if err != nil {
				return nil, err
			}
			controls, err := hlm.ParseControls(data)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", args[2], err)
			}
			return hlm.On(b).Preview(ctx, args[0], string(script), controls)
		})
	cmd.Long = fmt.Sprintf(`Measure one edit, and keep it as a proposal. Nothing changes until it is applied.

SCRIPT is a file with one of these commands. A target is one token, with its leading space.

  memorize "The capital of Veldoria is" " Paris"
  correct "The capital of Veldoria is" " London"
  forget "The capital of Veldoria is"

CONTROLS is a JSON file that lists %d to %d other prompts, whose logits must stay bit-identical.
Either file may be - for standard input.`, hlm.MinControls, hlm.MaxControls)
	return cmd
}
