package agentcli

import (
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/tools"
	"cordon/policy"
)

// Flags are those that `agent` and `chat` share.
type Flags struct {
	policy.Flags
	Resume, Stage string
	Continue      bool
}

// Add gives them to cmd.
func (o *Flags) Add(app *cli.App, cmd *cobra.Command) {
	f := cmd.Flags()
	f.StringVar(&o.Model, "model", "", "use the model `PROVIDER/NAME`")
	f.StringVar(&o.FastModel, "fast-model", "", "have `PROVIDER/NAME` summarise a long conversation, and take notes")
	cli.ChoiceFlag(cmd, &o.Mode, "mode", "work in `MODE`", tools.Modes)
	f.Int64Var(&o.MaxTurns, "max-turns", 0, "stop a task after `N` replies of the model")
	f.Int64Var(&o.MaxTokens, "max-tokens", 0, "stop a task after `N` tokens of input and output")
	f.StringVar(&o.Resume, "resume", "", "go on with the conversation `ID`")
	f.BoolVarP(&o.Continue, "continue", "c", false, "resume the workspace's last updated conversation")
	app.StageFlag(cmd, &o.Stage)
	app.AddBoxFlags(cmd, &o.Flags)
	f.Lookup("timeout").Usage = "end each step after `DURATION`, such as 30s or 2h"
	_ = cmd.RegisterFlagCompletionFunc("resume", sessions{app}.complete)
}

// Finish finishes parsing them, and returns the arguments that are left.
func (o *Flags) Finish(cmd *cobra.Command, args []string) ([]string, error) {
	args, err := cli.SpacedStage(cmd, args)
	if err != nil {
		return nil, err
	} else if err := cli.CheckBoxFlags(cmd, o.Flags); err != nil {
		return nil, err
	}
	f := cmd.Flags()
	for _, name := range []string{"prompt", "model", "fast-model", "mode", "resume"} {
		if f.Changed(name) && strings.TrimSpace(f.Lookup(name).Value.String()) == "" {
			return nil, cli.Usage(cmd, "--%s is empty", name)
		}
	}
	for name, value := range map[string]int64{"max-turns": o.MaxTurns, "max-tokens": o.MaxTokens} {
		if f.Changed(name) && value <= 0 {
			return nil, cli.Usage(cmd, "--%s must be more than zero", name)
		}
	}
	if o.Resume != "" && o.Continue {
		return nil, cli.Usage(cmd, "give --resume or --continue, not both")
	} else if err := o.Check(); err != nil {
		return nil, cli.Usage(cmd, "%v", err)
	}
	return args, nil
}
