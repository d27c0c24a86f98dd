// Package skillscli is `cordon skills`. Only cordon-extra links it.
package skillscli

import (
	"github.com/spf13/cobra"

	"cordon/internal/cli"
)

// Complete gives cmd its help.
func Complete(_ *cli.App, cmd *cobra.Command) { cmd.Long = cmd.Short + "." }
