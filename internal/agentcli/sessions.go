package agentcli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/conversation"
	"cordon/internal/termtext"
	"cordon/runner"
)

// CompleteSessions makes `sessions` a listing, and adds its subcommands.
func CompleteSessions(app *cli.App, parent *cobra.Command) {
	parent.Long = "List the agent's saved conversations in this workspace, the last updated first. An ID can be any unique start of one."
	parent.Example = "  cordon sessions --all\n  cordon sessions show ID\n  cordon agent --resume ID"
	s := sessions{app}
	list, unknown := &cobra.Command{Use: "list", Short: "List the conversations, as `cordon sessions` does", Args: cli.Arguments(0, 0)}, parent.RunE
	for _, cmd := range []*cobra.Command{parent, list} {
		asJSON, all := cli.JSONFlag(cmd), cmd.Flags().Bool("all", false, "list those of every workspace")
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return unknown(cmd, args)
			}
			return s.list(*all, *asJSON)
		}
	}
	parent.AddCommand(list, s.command("show [flags] ID", "Print a conversation's whole transcript", 1, s.show),
		s.command("rm [flags] ID...", "Delete conversations, and leave their records, stages and checkpoints", -1, s.remove))
}

type sessions struct{ *cli.App }

func (s sessions) command(use, short string, most int, run func(conversation.Store, []string, bool) error) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cli.Arguments(1, most), ValidArgsFunction: s.complete}
	asJSON := cli.JSONFlag(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		h, err := s.Runner(runner.Config{}).Home()
		if err != nil {
			return err
		}
		return run(conversation.Store{Home: h}, args, *asJSON)
	}
	return cmd
}

func (s sessions) infos(all bool) ([]conversation.Info, error) {
	r := s.Runner(runner.Config{})
	h, w, err := r.Locate()
	if all {
		h, err = r.Home()
		w.Root = ""
	}
	if err != nil {
		return nil, err
	}
	return conversation.Store{Home: h}.List(w.Root)
}

func (s sessions) complete(*cobra.Command, []string, string) (choices []cobra.Completion, _ cobra.ShellCompDirective) {
	infos, _ := s.infos(false) // a shell has no place for an error
	for _, info := range infos {
		choices = append(choices, cobra.CompletionWithDesc(termtext.Line(info.ID), termtext.Line(info.Title)))
	}
	return choices, cobra.ShellCompDirectiveNoFileComp
}

func (s sessions) list(all, asJSON bool) error {
	infos, err := s.infos(all)
	if err != nil && len(infos) == 0 {
		return err
	}
	rows := [][]string{{"ID", "UPDATED", "OUTCOME", "MODEL", "TITLE"}}
	if all {
		rows[0] = append(rows[0], "WORKSPACE")
	}
	for _, info := range infos {
		if info.Damage != "" {
			s.Notify(info.Damage)
		}
		row := []string{info.ID, info.Updated.Local().Format(time.DateTime), string(info.Outcome), info.Model, info.Title, info.Workspace}
		rows = append(rows, row[:len(rows[0])])
	}
	if asJSON {
		return errors.Join(s.JSON(append([]conversation.Info{}, infos...)), err)
	}
	return errors.Join(s.Table(rows), err)
}

func (s sessions) show(store conversation.Store, args []string, asJSON bool) error {
	c, err := store.Load(args[0])
	if err != nil {
		return err
	} else if asJSON {
		return s.JSON(c.Whole())
	}
	rows := [][]string{
		{"conversation", c.ID}, {"recovered from", c.RecoveredFrom}, {"session", c.Session}, {"workspace", c.Workspace}, {"stage", c.State.Stage},
		{"model", c.Model}, {"mode", string(c.Mode)}, {"outcome", string(c.Outcome)},
		{"tokens", fmt.Sprintf("%d in and %d out", c.Usage.InputTokens, c.Usage.OutputTokens)},
	}
	err = s.Table(slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))
	part := func(heading, text string) {
		if err == nil && text != "" {
			_, err = fmt.Fprintf(s.Stdout, "\n%s\n%s\n", termtext.Line(heading), quoted(text))
		}
	}
	for _, e := range c.Entries() {
		if e.Summary != nil {
			part("summary", e.Summary.Text)
		} else if e.ByCordon && e.Message != nil {
			part("cordon", e.Message.Text)
		} else if m := e.Message; m != nil {
			part(string(m.Role), m.Text)
			for _, call := range m.ToolCalls {
				part("call of "+call.Name, call.Arguments)
			}
			for _, result := range m.ToolResults {
				part(strings.TrimSpace("result "+e.Receipt), result.Text)
			}
		}
	}
	return err
}

func (s sessions) remove(store conversation.Store, args []string, asJSON bool) (err error) {
	removed := []string{}
	for _, prefix := range args {
		id, removeErr := store.Remove(prefix)
		if err = errors.Join(err, removeErr); removeErr == nil {
			if removed = append(removed, id); !asJSON {
				s.Printf("deleted %s\n", id)
			}
		}
	}
	if asJSON {
		return errors.Join(s.JSON(map[string][]string{"deleted": removed}), err)
	}
	return err
}
