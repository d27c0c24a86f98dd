package cli

import (
	"github.com/spf13/cobra"

	"cordon/internal/swap"
	"cordon/runner"
)

// StageFlag adds --stage to cmd.
func (a *App) StageFlag(cmd *cobra.Command, into *string) {
	cmd.Flags().StringVar(into, "stage", "", "work on a private copy of the workspace: the open stage if there is one, or the one with this `ID`, or \"new\"")
	cmd.Flags().Lookup("stage").NoOptDefVal = runner.StageCurrent
	_ = cmd.RegisterFlagCompletionFunc("stage", a.CompleteStages)
}

func namesStage(word string) bool { return word == runner.StageNew || swap.IsID(word) }

// SpacedStage lets a stage's name follow --stage after a space, where the parser takes it for the first argument.
func SpacedStage(cmd *cobra.Command, args []string) ([]string, error) {
	f := cmd.Flags()
	switch flag := f.Lookup("stage"); {
	case flag.Changed && flag.Value.String() == "":
		return nil, Usage(cmd, "--stage is empty")
	case flag.Value.String() != runner.StageCurrent || len(args) == 0 || !namesStage(args[0]) || cmd.ArgsLenAtDash() == 0:
		return args, nil
	}
	if err := f.Parse(append([]string{"--stage=" + args[0]}, args[1:]...)); err != nil {
		return nil, flagError(cmd, err)
	}
	return f.Args(), nil
}

// CompleteStages offers the workspace's stages.
func (a *App) CompleteStages(cmd *cobra.Command, _ []string, _ string) (choices []cobra.Completion, _ cobra.ShellCompDirective) {
	infos, _ := a.Runner(runner.Config{Notify: func(string) {}}).Stages(cmd.Context(), false) // a shell has no place for an error
	for _, info := range infos {
		choices = append(choices, cobra.CompletionWithDesc(info.ID, string(info.State)))
	}
	return choices, cobra.ShellCompDirectiveNoFileComp
}
