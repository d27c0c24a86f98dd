package hlmcli

import (
	"github.com/spf13/cobra"

	"cordon/hlmbridge/hlm"
	"cordon/internal/cli"
)

// CompleteHLM adds the subcommands of `hlm`.
func CompleteHLM(app *cli.App, parent *cobra.Command) {
	c := commands{app, hlm.Kind}
	parent.AddCommand(c.shared()...)
	parent.AddCommand(c.modelCommands()...)
	parent.AddCommand(c.hlmOperations()...)
}
