package memorycli

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"cordon/internal/cli"
	"cordon/internal/memory/recall"
)

// asking returns a command that takes a query.
func (c commands) asking(name, short, more string, may access, run func(call, recall.Query) error) (cmd *cobra.Command) {
	var q recall.Query
	cmd = c.command(name+" [flags] QUERY...", short, cli.Arguments(1, -1), may, func(in call) (err error) {
		if q.Limit < 1 || q.Limit > recall.MaxLimit {
			return cli.Usage(cmd, "--limit must be from 1 to %d", recall.MaxLimit)
		} else if q.Text, err = in.text(in.args); err != nil {
			return err
		}
		in.reach(q.AllProjects)
		return run(in, q)
	})
	c.takesText(cmd, 0, "QUERY", more)
	allProjectsFlag(cmd, &q.AllProjects)
	cmd.Flags().IntVar(&q.Limit, "limit", recall.DefaultLimit, "find at most `N` notes")
	return cmd
}

func (in call) notify(notices []string) {
	for _, notice := range notices {
		in.app.Notify(notice)
	}
}

const noMatch = "no note matches; `cordon memory list` shows the newest"

func (c commands) recall() *cobra.Command {
	const more = "It looks at words and links, and with a memory.embedding_model at meaning. No character is an operator."
	cmd := c.asking("recall", "Find the notes that bear on a question, best first", more, writes, func(in call, q recall.Query) error {
		r, err := in.mem.Recall(in.ctx, q)
		if err != nil {
			return err
		} else if in.notify(r.Notices); in.json {
			return c.JSON(r)
		} else if len(r.Hits) == 0 {
			c.Notify(noMatch)
		}
		for i, hit := range r.Hits {
			if i > 0 {
				c.Printf("\n")
			}
			c.Printf("%s  %s, by %s, %s; found by %s\n", hit.ID, in.scope(hit.Scope), string(hit.Source), day(hit.Created), strings.Join(hit.Via, " and "))
			in.printText(hit.Note)
		}
		return nil
	})
	cmd.Flags().Bool("peek", false, "do not count this as a recall of the notes")
	return cmd
}

func (c commands) probe() *cobra.Command {
	const more = "Both rank one embedding of the query. The readings describe vectors, and say nothing of what is true."
	return c.asking("probe", "Compare plain and Hopfield recall, and change nothing", more, reads, func(in call, q recall.Query) error {
		p, err := in.mem.Probe(in.ctx, q)
		if err != nil {
			return err
		} else if in.notify(p.Notices); in.json {
			return c.JSON(p)
		}
		policy := p.Policy
		if policy != p.Configured {
			policy += ", for want of vectors; memory.recall is " + p.Configured
		}
		rows := [][]string{{"policy", policy}, {"model", cmp.Or(p.Model, "none")}}
		if r := p.Readings; r != nil {
			rows = append(rows,
				[]string{"vectors", fmt.Sprintf("%d, of which the nearest %d make up the network", r.Vectors, r.Patterns)},
				[]string{"energy", fmt.Sprintf("%.3f, settling to %.3f", r.Energy, r.SettledEnergy)},
				[]string{"novelty", fmt.Sprintf("%.2f, where 0 is a stored text and 1 is unlike any", r.Novelty)},
				[]string{"composition", fmt.Sprintf("in effect %.1f notes", r.Mixture)})
			for _, share := range r.Composition {
				rows = append(rows, []string{"", fmt.Sprintf("%3.0f%%  %s  %s", 100*share.Weight, share.ID, excerpt(share.Note))})
			}
			rows = append(rows, []string{"hopfield", fmt.Sprintf("adds %s, and removes %d", plural(len(p.Added), "note"), len(p.Removed))})
		}
		if err := c.Table(rows); err != nil {
			return err
		} else if len(p.Plain)+len(p.Hopfield) == 0 {
			c.Notify(noMatch)
			return nil
		}
		return c.Table(ranks(p))
	})
}

// ranks has each note's place in both lists.
func ranks(p recall.Probe) [][]string {
	place := func(hits []recall.Hit, id string) string {
		if i := slices.IndexFunc(hits, func(h recall.Hit) bool { return h.ID == id }); i >= 0 {
			return strconv.Itoa(i + 1)
		}
		return "-"
	}
	rows := [][]string{{}, {"ID", "PLAIN", "HOPFIELD", "NOTE"}}
	for i, hit := range slices.Concat(p.Plain, p.Hopfield) {
		if i < len(p.Plain) || slices.Contains(p.Added, hit.ID) {
			rows = append(rows, []string{hit.ID, place(p.Plain, hit.ID), place(p.Hopfield, hit.ID), excerpt(hit.Note)})
		}
	}
	return rows
}
