package verifycli

import (
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/termtext"
	"cordon/internal/verify"
	"cordon/internal/verify/catalog"
	"cordon/runner"
)

func completeIDs(app *cli.App, most int) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) (choices []cobra.Completion, _ cobra.ShellCompDirective) {
		for _, c := range checksToComplete(app) {
			if len(args) != most && !slices.Contains(args, c.ID) {
				choices = append(choices, cobra.CompletionWithDesc(c.ID, describe(c)))
			}
		}
		return choices, cobra.ShellCompDirectiveNoFileComp
	}
}

func completeTags(app *cli.App) cobra.CompletionFunc {
	return func(*cobra.Command, []string, string) (tags []cobra.Completion, _ cobra.ShellCompDirective) {
		for _, c := range checksToComplete(app) {
			tags = append(tags, c.Tags...)
		}
		// Bash's completion expands what it is offered.
		tags = slices.DeleteFunc(tags, func(tag string) bool { return termtext.Word(tag) != tag })
		slices.Sort(tags)
		return slices.Compact(tags), cobra.ShellCompDirectiveNoFileComp
	}
}

// checksToComplete has no error, since a shell has no place for one.
func checksToComplete(app *cli.App) []catalog.Check {
	project, err := verify.Open(app.Runner(runner.Config{}))
	if err != nil {
		return nil
	}
	return project.Checks
}

// describe keeps a stranger's description from acting on the terminal, or on a shell that evaluates it.
func describe(c catalog.Check) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" .,-_/", r) {
			return r
		}
		return -1
	}, c.Description)
}
