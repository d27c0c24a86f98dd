package verifycli

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/tomltext"
	"cordon/internal/verify"
	"cordon/internal/verify/catalog"
)

func addCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{
		Use: "add [flags] ID [-- COMMAND [ARG...]]", Short: "Add a check of your own", ValidArgsFunction: cobra.NoFileCompletions,
		Long: "Add a check. Its command follows --, or is a JSON array in --command. No shell reads it.\nPaths start at the top of the workspace.",
		Example: `  cordon verifiers add unit --tags test -- go test ./...
  cordon verifiers add grid --kind numeric-compare --reference tests/grid.json --tolerance relative=1e-6,ulp=4 -- python3 grid.py
  cordon verifiers add solver --kind perf-budget --budget 2s --tolerance relative=0.25 --command '["./solve", "--small"]'`,
	}
	return withFields(app, cmd, func(text, id string, fields catalog.Fields) (string, error) {
		if fields["id"] = id; fields["command"] == nil {
			return "", cli.Usage(cmd, "the check needs a command, after -- or in --command")
		}
		return catalog.Add(text, fields)
	})
}

func editCommand(app *cli.App) *cobra.Command {
	cmd := &cobra.Command{
		Use: "edit [flags] ID [-- COMMAND [ARG...]]", Short: "Change a check, and keep its id", ValidArgsFunction: completeIDs(app, 1),
		Long:    "Change the keys that the flags name. An empty value removes a key, and a new kind removes those that it does not take.",
		Example: "  cordon verifiers edit unit --timeout 5m --description ''\n  cordon verifiers edit unit -- go test -race ./...",
	}
	return withFields(app, cmd, func(text, id string, fields catalog.Fields) (string, error) {
		if len(fields) == 0 {
			return "", cli.Usage(cmd, "name something to change, such as --timeout 5m")
		}
		return catalog.Set(text, id, fields)
	})
}

// withFields gives cmd a flag for each key of a check.
func withFields(app *cli.App, cmd *cobra.Command, edit func(text, id string, fields catalog.Fields) (string, error)) *cobra.Command {
	c, f := newChange(app, cmd), cmd.Flags()
	f.String("description", "", "describe the check in one line of `TEXT`")
	f.String("command", "", "run this `JSON` array of a program and its arguments")
	f.String("kind", "", "judge it as `KIND`: command, numeric-compare or perf-budget")
	f.String("cwd", "", "start in `DIR`")
	f.String("timeout", "", "fail after `DURATION`, at most 15m")
	f.StringSlice("tags", nil, "label it with `TAGS`, with commas between them")
	f.String("reference", "", "compare the output with the numbers in `FILE`")
	f.String("tolerance", "", "allow these `BOUNDS`, such as relative=1e-6,absolute=0,ulp=4")
	f.String("budget", "", "allow the command `DURATION` of wall time")
	f.String("baseline", "", "allow it the wall time that is recorded in `FILE`")
	_ = cmd.MarkFlagDirname("cwd")
	_ = cmd.RegisterFlagCompletionFunc("kind", cobra.FixedCompletions([]string{catalog.Command, catalog.NumericCompare, catalog.PerfBudget}, cobra.ShellCompDirectiveNoFileComp))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var command []string
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args, command = args[:dash], args[dash:]
		}
		if len(args) > 1 {
			return cli.Usage(cmd, "unexpected argument %q; the command follows --", args[1])
		} else if err := cli.Arguments(1, 1)(cmd, args); err != nil {
			return err
		}
		fields, err := readFields(cmd, command)
		if err != nil {
			return err
		}
		return c.finish(c.apply(func(d *verify.Draft) (err error) {
			d.Text, err = edit(d.Text, args[0], fields)
			return err
		}))
	}
	return cmd
}

// readFields only gives the values their types. The catalog's parser judges them.
func readFields(cmd *cobra.Command, command []string) (catalog.Fields, error) {
	fields := catalog.Fields{}
	if len(command) > 0 {
		fields["command"] = command
	}
	for _, key := range catalog.Keys {
		if !cmd.Flags().Changed(key) {
			continue
		}
		switch text := cmd.Flag(key).Value.String(); {
		case key == "command" && len(command) > 0:
			return nil, cli.Usage(cmd, "the command is both in --command and after --; keep one")
		case key == "command":
			var words []any
			if json.Unmarshal([]byte(text), &words) != nil || len(words) == 0 || slices.ContainsFunc(words, func(word any) bool { _, ok := word.(string); return !ok }) {
				return nil, cli.Usage(cmd, `--command takes a JSON array of strings, such as '["go", "test", "./..."]'; or give the words after --`)
			}
			fields[key] = words
		case key == "tags":
			if fields[key] = nil; text != "[]" {
				fields[key], _ = cmd.Flags().GetStringSlice(key)
			}
		case text == "":
			fields[key] = nil
		case key == "tolerance":
			if fields[key] = readBounds(text); fields[key] == nil {
				return nil, cli.Usage(cmd, "%q is no value for --tolerance, which takes bounds such as relative=1e-6,ulp=4", text)
			}
		default:
			fields[key] = text
		}
	}
	return fields, nil
}

// readBounds takes a TOML table, with or without its braces, or a JSON object. It returns nil for anything else.
func readBounds(text string) any {
	pairs := strings.NewReplacer("{", "", "}", "", ":", "=", ",", "\n").Replace(text)
	if bounds, _, _, err := tomltext.Decode(pairs); err == nil && len(bounds) > 0 {
		return bounds
	}
	return nil
}
