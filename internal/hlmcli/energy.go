package hlmcli

import (
	"github.com/spf13/cobra"

	"cordon/hlmbridge"
	"cordon/internal/cli"
)

// CompleteEnergy adds the subcommands of `energy`.
func CompleteEnergy(app *cli.App, parent *cobra.Command) {
	c := commands{app, hlmbridge.Kind{Name: "energy", Needs: []hlmbridge.Need{{Module: "torch"}, {Module: "qriton_hlm"}}}}
	parent.AddCommand(c.shared()...)
}
