package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"cordon/internal/termtext"
)

// Notify tells the user something, on one line of stderr.
func (a *App) Notify(notice string) { a.Meter.Println("cordon: " + termtext.Line(notice)) }

// Printf writes part of a result. Text among args cannot act on the terminal.
func (a *App) Printf(format string, args ...any) {
	a.Meter.Clear()
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = termtext.Line(text)
		}
	}
	fmt.Fprintf(a.Stdout, format, args...)
}

// Table writes rows as aligned columns.
func (a *App) Table(rows [][]string) error {
	a.Meter.Clear()
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(table, termtext.Line(cell), "\t")
		}
		fmt.Fprintln(table)
	}
	err := table.Flush()
	for line := range strings.Lines(text.String()) {
		if err == nil {
			_, err = fmt.Fprintln(a.Stdout, strings.TrimRight(line, " \n"))
		}
	}
	return err
}

// JSONFlag adds --json to cmd.
func JSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print the result as JSON")
}

// JSON writes a result.
func (a *App) JSON(result any) error {
	a.Meter.Clear()
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(result); err != nil {
		return err
	}
	_, err := a.Stdout.Write(termtext.JSON(text.Bytes()))
	return err
}
