package agentcli

import (
	"context"
	"fmt"
	"strings"

	"cordon/internal/agentrun"
	"cordon/internal/cli"
	"cordon/internal/console"
	"cordon/internal/termtext"
	"cordon/internal/tools"
)

// User is the person at the terminal, or nobody.
func User(app *cli.App) tools.User {
	if !console.IsTerminal(app.Stdin) || !console.IsTerminal(app.Stderr) {
		return tools.User{}
	}
	return tools.User{
		Approve: func(ctx context.Context, a tools.Approval) (bool, error) {
			defer app.Meter.Hold()() // a dispatch's other workers go on
			if a.Detail != "" {
				fmt.Fprintln(app.Stderr, quoted(a.Detail))
			}
			fmt.Fprintln(app.Stderr, "cordon: "+termtext.Line(a.Summary))
			return console.Agree(ctx, app.Stdin, app.Stderr, termtext.Line(fmt.Sprintf("%s. Allow this call of %s?", a.Reason, a.Tool)))
		},
		Answer: func(ctx context.Context, question string, options []string) (string, error) {
			app.Notify("the model asks:")
			for i, option := range options {
				question += fmt.Sprintf("\n%d. %s", i+1, termtext.Line(option))
			}
			app.Meter.Println(quoted(question))
			answer, err := console.Ask(ctx, app.Stdin, app.Stderr, "cordon: your answer: ")
			return agentrun.Choose(answer, options), err
		},
	}
}

// quoted marks each line of a model's text, so that none can pass for Cordon's own.
func quoted(text string) string {
	const mark = "  | "
	return mark + strings.ReplaceAll(termtext.Lines(strings.ReplaceAll(strings.TrimRight(text, "\n"), "\r", `\r`)), "\n", "\n"+mark)
}
