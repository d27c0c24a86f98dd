// Package extracli gathers what only cordon-extra links.
package extracli

import (
	"github.com/spf13/cobra"

	"cordon/internal/agentcli"
	"cordon/internal/approvalcli"
	"cordon/internal/backupcli"
	"cordon/internal/chatcli"
	"cordon/internal/checkpointcli"
	"cordon/internal/cli"
	"cordon/internal/depscli"
	"cordon/internal/dispatchcli"
	"cordon/internal/docscli"
	"cordon/internal/enginecli"
	"cordon/internal/evalcli"
	"cordon/internal/hlmcli"
	"cordon/internal/imagecli"
	"cordon/internal/journalcli"
	"cordon/internal/manifestcli"
	"cordon/internal/mcpcli"
	"cordon/internal/memorycli"
	"cordon/internal/providercli"
	"cordon/internal/setupcli"
	"cordon/internal/shieldcli"
	"cordon/internal/skillscli"
	"cordon/internal/stagecli"
	"cordon/internal/verifycli"
)

// New returns the parts that complete the command line.
func New() *cli.Extra {
	return &cli.Extra{
		Builder: imagecli.Builder,
		Daemons: enginecli.Daemons,
		Commands: map[string]func(*cli.App, *cobra.Command){
			"agent":    agentcli.CompleteAgent,
			"chat":     chatcli.Complete,
			"memory":   memorycli.Complete,
			"backup":   backupcli.Complete,
			"reset":    backupcli.CompleteReset,
			"sessions": agentcli.CompleteSessions,
			"evidence": journalcli.CompleteEvidence,
			"journal":  journalcli.CompleteJournal,
			"receipt":  journalcli.CompleteReceipt,
			"trace":    journalcli.CompleteTrace,
			"image":    imagecli.Complete,
			"deps":     depscli.Complete,
			"setup":    setupcli.Complete,
			"shield":   shieldcli.Complete,
			"stage":    stagecli.Complete,

			"dispatch":  dispatchcli.Complete,
			"approvals": approvalcli.Complete,
			"manifest":  manifestcli.Complete,
			"docs":      docscli.Complete,
			"skills":    skillscli.Complete,

			"checkpoint": checkpointcli.Complete,

			"auth":    providercli.CompleteAuth,
			"models":  providercli.CompleteModels,
			"servers": providercli.CompleteServers,

			"hlm":          hlmcli.CompleteHLM,
			"energy":       hlmcli.CompleteEnergy,
			"capabilities": hlmcli.CompleteCapabilities,

			"eval":      evalcli.Complete,
			"mcp":       mcpcli.Complete,
			"verify":    verifycli.CompleteVerify,
			"verifiers": verifycli.CompleteVerifiers,
		},
	}
}
