package cli

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cordon/policy"
	"cordon/runner"
)

// checked is what `policy check --json` prints.
type checked struct {
	File     string           `json:"file"`
	Layer    string           `json:"layer"`
	OK       bool             `json:"ok"`
	Error    string           `json:"error,omitempty"`
	Settings []policy.Setting `json:"settings"` // those that the file sets or implies
}

func (a *App) policyCheckCommand() *cobra.Command {
	layers := []string{policy.LayerManaged, policy.LayerUser, policy.LayerProject}
	cmd := &cobra.Command{
		Use:   "check [flags] FILE",
		Short: "Check a policy file before it is installed, and print what it sets",
		Long: `Check a policy file by itself, and print the values that it sets or implies. No installed policy is read.
The exit status is 0 if it is sound, 1 if it is not, and 3 if it is valid but this Cordon would refuse steps under it.`,
		Example: "  cordon policy check fleet.toml\n  cordon policy check --layer project .cordon/policy.toml",
		Args:    Arguments(1, 1),
	}
	asJSON, layer := JSONFlag(cmd), cmd.Flags().String("layer", policy.LayerManaged, "read it as a file of `LAYER`: managed, user or project")
	_ = cmd.RegisterFlagCompletionFunc("layer", cobra.FixedCompletions(layers, cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !slices.Contains(layers, *layer) {
			return Usage(cmd, "%q is no value for --layer, which takes %s", *layer, strings.Join(layers, ", "))
		}
		result, status := checked{File: args[0], Layer: *layer, Settings: []policy.Setting{}}, 1
		p, err := policy.Check(*layer, args[0])
		if err == nil {
			result.Settings = slices.DeleteFunc(p.Settings(), func(s policy.Setting) bool { return s.Layer == policy.LayerDefault })
			if refusal := a.Runner(runner.Config{}).CheckPolicy(p); refusal != nil {
				status, err = StatusReview, errors.New("the file is valid, but steps would be refused: "+refusal.Error())
			}
		}
		if result.OK = err == nil; !result.OK {
			result.Error = err.Error()
		}
		if printErr := a.printChecked(result, *asJSON); printErr != nil || err == nil {
			return printErr
		}
		return Exit{status, err}
	}
	return cmd
}

func (a *App) printChecked(result checked, asJSON bool) error {
	if asJSON {
		return a.JSON(result)
	}
	if result.OK {
		a.Printf("%s is a valid %s policy\n", result.File, result.Layer)
	}
	var rows [][]string
	for _, s := range result.Settings {
		rows = append(rows, []string{s.Key, cmp.Or(settingText(s), "-"), s.Note})
	}
	return a.Table(rows)
}
