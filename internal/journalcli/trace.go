package journalcli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/termtext"
	"cordon/internal/trace"
	"cordon/runner"
)

// maxPadding is the widest column that is aligned, so that one long value does not widen every row.
const maxPadding = 80

// CompleteTrace gives `cordon trace` its commands.
func CompleteTrace(app *cli.App, group *cobra.Command) {
	cmd := &cobra.Command{
		Use:   "sql [flags] QUERY",
		Short: "Run one read-only SQL query on the journal",
		Long: `Run one SQLite query on the journal, whose records are in the table "operations". Seals are not checked.
A statement that is malformed or would write ends with status 2.`,
		Example: `  cordon trace sql 'SELECT outcome, count(*) FROM operations GROUP BY 1'
  cordon trace sql 'PRAGMA table_xinfo(operations)'`,
		Args: cli.Arguments(1, 1),
	}
	asJSON, timeout := cli.JSONFlag(cmd), cmd.Flags().Duration("timeout", 30*time.Second, "give up after `DURATION`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout <= 0 {
			return cli.Usage(cmd, "--timeout must be more than zero")
		}
		h, err := app.Runner(runner.Config{}).Home()
		if err == nil {
			err = trace.LimitMemory()
		}
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeoutCause(cmd.Context(), *timeout, fmt.Errorf("the query took more than %s; narrow it, or raise --timeout", *timeout))
		defer cancel()
		slow := time.AfterFunc(2*time.Second, func() { app.Meter.Update("the query is still running", 0, 0) })
		result, err := trace.Query(ctx, h.Journal(), args[0])
		slow.Stop()
		if errors.As(err, new(trace.Refusal)) {
			return cli.Usage(cmd, "%v", err)
		} else if err != nil {
			return err
		}
		app.Meter.Clear()
		out := bufio.NewWriter(app.Stdout)
		if *asJSON {
			writeObjects(out, result)
		} else {
			writeTable(out, result)
		}
		return out.Flush()
	}
	group.AddCommand(cmd)
}

// writeObjects writes an array with a line for each row, and keeps the order of the columns.
func writeObjects(out io.Writer, result trace.Result) {
	fmt.Fprint(out, "[")
	for n, row := range result.Rows {
		members := make([]string, len(row))
		for i, value := range row {
			name, _ := json.Marshal(result.Columns[i])
			text, _ := json.Marshal(value) // a Result holds nothing that JSON lacks
			members[i] = fmt.Sprintf("%s: %s", termtext.JSON(name), termtext.JSON(text))
		}
		end := ","
		if n == len(result.Rows)-1 {
			end = "\n"
		}
		fmt.Fprintf(out, "\n  {%s}%s", strings.Join(members, ", "), end)
	}
	fmt.Fprintln(out, "]")
}

// writeTable holds no second copy of the result, as App.Table would.
func writeTable(out io.Writer, result trace.Result) {
	header, widths := make([]any, len(result.Columns)), make([]int, len(result.Columns))
	for i, name := range result.Columns {
		header[i] = name
	}
	rows := append([][]any{header}, result.Rows...)
	for _, row := range rows {
		for i, value := range row {
			if row[i] = "NULL"; value != nil {
				row[i] = termtext.Line(fmt.Sprint(value))
			}
			widths[i] = max(widths[i], min(utf8.RuneCountInString(row[i].(string)), maxPadding))
		}
	}
	for _, row := range rows {
		last := len(row) - 1
		for i, text := range row[:last] {
			fmt.Fprintf(out, "%-*s  ", widths[i], text)
		}
		fmt.Fprintln(out, row[last])
	}
}
