package memorycli

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/memory"
)

const (
	defaultListed = 50
	anyState      = "all"
)

// listing is what list --json prints.
type listing struct {
	Notes     []memory.Note `json:"notes"`
	Truncated bool          `json:"truncated"` // there are older notes
	Lessons   []shownLesson `json:"lessons"`
}

func (c commands) list() (cmd *cobra.Command) {
	var filter memory.Filter
	var state string
	var limit int
	states := []memory.State{memory.Current, memory.Superseded, memory.Forgotten}
	cmd = c.command("list [flags]", "List the notes, newest first, and the lessons", cli.Arguments(0, 0), reads, func(in call) (err error) {
		if slices.Contains(states, memory.State(state)) {
			filter.States = []memory.State{memory.State(state)}
		} else if state == anyState {
			filter.States = states
		} else if state != "" {
			return cli.Usage(cmd, "there is no state %q", state)
		}
		if limit < 0 {
			return cli.Usage(cmd, "--limit must be 0 or more")
		} else if limit > 0 {
			filter.Limit = max(limit, limit+1)
		}
		in.reach(filter.AllProjects)
		l := listing{Lessons: []shownLesson{}}
		if l.Notes, err = in.mem.List(in.ctx, filter); err != nil {
			return err
		} else if l.Truncated = limit > 0 && len(l.Notes) > limit; l.Truncated {
			l.Notes = l.Notes[:limit]
			defer c.Notify("there are older notes; --limit 0 lists them all")
		}
		if state == "" || state == anyState {
			all, err := in.mem.Lessons(in.ctx, memory.Reach{AllProjects: filter.AllProjects})
			if err != nil {
				return err
			}
			l.Lessons = in.standings(all)
		}
		if in.json {
			return c.JSON(l)
		}
		if err := in.printListing(l, state); err != nil {
			return err
		} else if len(l.Notes) > 0 && len(l.Lessons) > 0 {
			c.Printf("\n")
		}
		return in.printLessons(l.Lessons)
	})
	allProjectsFlag(cmd, &filter.AllProjects)
	cli.ChoiceFlag(cmd, &state, "state", "list the notes in `STATE`", append(states, anyState))
	cmd.Flags().IntVar(&limit, "limit", defaultListed, "list at most `N` notes, or all for 0")
	return cmd
}

func (in call) printListing(l listing, state string) error {
	if len(l.Notes) == 0 {
		if state == "" || state == anyState {
			in.app.Notify("there are no notes; `cordon memory add TEXT` keeps one")
		} else {
			in.app.Notify("there are no " + state + " notes")
		}
		return nil
	}
	rows := [][]string{{"ID", "STATE", "SCOPE", "BY", "ADDED", "NOTE"}}
	for _, n := range l.Notes {
		rows = append(rows, []string{n.ID, string(n.State), in.scope(n.Scope), string(n.Source), day(n.Created), excerpt(n)})
	}
	if state != anyState {
		for i, row := range rows {
			rows[i] = slices.Delete(row, 1, 2)
		}
	}
	return in.app.Table(rows)
}

func (c commands) show() *cobra.Command {
	return c.command("show [flags] ID", "Show a note with its links and history, or a lesson", cli.Arguments(1, 1), reads, func(in call) error {
		if memory.IsLesson(in.args[0]) {
			return in.showLesson(in.args[0])
		}
		d, err := in.mem.Show(in.ctx, in.args[0])
		if err != nil {
			return err
		} else if in.json {
			return c.JSON(d)
		}
		return in.printDetail(d)
	})
}

func (in call) printDetail(d memory.Detail) error {
	state, by := string(d.State), string(d.Source)
	if d.State == memory.Superseded {
		state += " by " + d.SupersededBy
	}
	if d.Session != "" {
		by += ", in session " + d.Session
	}
	if err := in.app.Table([][]string{{"note", d.ID}, {"scope", d.Scope}, {"state", state}, {"by", by}, {"recalls", strconv.FormatInt(d.Recalls, 10)}, {}}); err != nil {
		return err
	}
	in.printText(d.Note)

	var ends []string
	for _, l := range d.Links {
		ends = append(ends, other(l, d.ID))
	}
	notes, err := in.mem.Notes(in.ctx, ends)
	if err != nil {
		return err
	}
	excerpts := map[string]string{}
	for _, n := range notes {
		if excerpts[n.ID] = quoted(n); n.State != memory.Current {
			excerpts[n.ID] += fmt.Sprintf(" (%s)", n.State)
		}
	}
	if len(d.Links) > 0 {
		in.app.Printf("\nlinks\n")
	}
	for _, l := range d.Links {
		in.app.Printf("  %s  %s\n", arrow(l), excerpts[other(l, d.ID)])
	}
	in.app.Printf("\nhistory\n")
	var rows [][]string
	for _, c := range d.History {
		if c.Action == memory.ActionSuperseded {
			c.Action += " by"
		}
		rows = append(rows, []string{"", c.Time.Local().Format(time.DateTime), string(c.Source), c.Action + " " + c.Other})
	}
	return in.app.Table(rows)
}

// other is the end of a link that is not id.
func other(l memory.Link, id string) string {
	if l.From == id {
		return l.To
	}
	return l.From
}
