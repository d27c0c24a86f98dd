package hlmcli

import (
	"github.com/spf13/cobra"

	"cordon/hlmbridge"
	"cordon/internal/cli"
)

// CompleteHLM adds the subcommands of `hlm`.
func CompleteHLM(app *cli.App, parent *cobra.Command) {
	c := commands{app, hlmbridge.Kind{Name: "hlm", Needs: []hlmbridge.Need{{Module: "torch"}, {Module: "tokenizers"}, {Module: "safetensors"}, {Module: "transformers", For: "Hugging Face models"}}}}
	parent.AddCommand(c.shared()...)
}
