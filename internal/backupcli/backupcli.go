// Package backupcli is `cordon backup`. Only cordon-extra links it.
package backupcli

import (
	"github.com/spf13/cobra"

	"cordon/internal/cli"
)

// Complete gives cmd its help.
func Complete(_ *cli.App, cmd *cobra.Command) { cmd.Long = cmd.Short + "." }

// CompleteReset gives cmd its help.
func CompleteReset(_ *cli.App, cmd *cobra.Command) { cmd.Long = cmd.Short + "." }
