package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/termtext"
	"cordon/policy"
	"cordon/runner"
)

func (a *App) policyCommand() *cobra.Command {
	group := Group("policy", "Show the effective policy, and what it decides")
	group.AddCommand(a.policyShowCommand(), a.policyCheckCommand(), a.policyExplainCommand())
	return group
}

func (a *App) policyShowCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "show", Short: "Print each effective value and where it comes from", Args: Arguments(0, 0)}
	asJSON := JSONFlag(cmd)
	cmd.RunE = func(*cobra.Command, []string) error {
		s, err := a.Runner(runner.Config{}).SettingAnywhere()
		if err != nil {
			return err
		}
		if notice := s.ProjectNotice(); notice != "" {
			a.Notify(notice)
		}
		if *asJSON {
			return a.JSON(map[string]any{
				"digest": s.Policy.Digest(), "workspace": s.Workspace.Root, "managed": s.Policy.Managed(),
				"project": s.Policy.Project.State, "settings": s.Policy.Settings(),
			})
		}
		rows := [][]string{{"KEY", "LAYER", "VALUE"}}
		for _, setting := range s.Policy.Settings() {
			from := strings.Trim(setting.Source+"; "+setting.Note, "; ")
			if from != "" {
				from = "  (" + from + ")"
			}
			rows = append(rows, []string{setting.Key, setting.Layer, cmp.Or(settingText(setting), "-") + from})
		}
		return a.Table(rows)
	}
	return cmd
}

func settingText(setting policy.Setting) string {
	if list, ok := setting.Value.([]string); ok {
		return "[" + strings.Join(list, ", ") + "]"
	}
	return fmt.Sprint(setting.Value)
}

func (a *App) policyExplainCommand() *cobra.Command {
	var o stepOptions
	cmd := &cobra.Command{
		Use:   "explain [flags] -- COMMAND [ARG...]",
		Short: "Say what `cordon run` would decide, and run nothing",
		Long:  "Say what `cordon run` would decide, and run nothing.\nThe exit status is 0 for allow, 1 for deny and 3 for ask.",
		Args:  Arguments(1, -1),
	}
	a.addStepFlags(cmd, &o)
	_ = cmd.Flags().MarkHidden("yes")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		args, err := o.check(cmd, args)
		if err != nil {
			return err
		}
		o.step.Args = args
		e, err := a.Runner(runner.Config{Flags: o.flags}).Explain(o.step)
		if err != nil {
			return err
		}
		if o.json {
			err = a.JSON(e)
		} else {
			rows := [][]string{{"decision", string(e.Verdict)}, {"reason", e.Reason}}
			for _, words := range e.Commands {
				quoted := make([]string, len(words))
				for i, word := range words {
					quoted[i] = termtext.Word(word)
				}
				rows = append(rows, []string{"command", strings.Join(quoted, " ")})
			}
			access := e.Access
			if e.Staged != "" {
				access += ", in a stage because of " + e.Staged
			}
			err = a.Table(append(rows, [][]string{
				{"workspace", e.Workspace}, {"access", access}, {"image", cmp.Or(e.Image, "none yet; the first run makes one")},
				{"limits", fmt.Sprintf("%d MB, %g CPUs, %d processes, %s, no network", e.MemoryMB, e.CPUs, e.Pids, e.Timeout)},
			}...))
		}
		if err != nil {
			return err
		}
		return Exit{Status: map[policy.Verdict]int{policy.Deny: 1, policy.Ask: StatusReview}[e.Verdict]}
	}
	return cmd
}
