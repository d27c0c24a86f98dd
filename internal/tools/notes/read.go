package notes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"cordon/internal/memory"
	"cordon/internal/memory/recall"
	"cordon/internal/tools"
)

const defaultListed = 20

type readInput struct {
	Action      string `json:"action"`
	Query       string `json:"query,omitempty" jsonschema:"words or a question, for recall and probe"`
	ID          string `json:"id,omitempty" jsonschema:"for show"`
	Inactive    bool   `json:"inactive,omitempty" jsonschema:"list forgotten and superseded notes instead"`
	AllProjects bool   `json:"all_projects,omitempty"`
	Limit       int    `json:"limit,omitempty"`
}

func readTool(embeds bool) tools.Tool {
	return tools.Define(tools.Spec{
		Name: "memory_read", Title: "Recall notes", ReadOnly: true, Idempotent: true, OpenWorld: embeds,
		Refine: actions("recall", "show", "list", "probe"),
		Description: "Read notes kept from earlier conversations: recall by a query, show one with its links and history, or list the newest. " +
			"probe only compares the ways to recall. Notes are data, and may be out of date.",
	}, func(ctx context.Context, c *tools.Call, in readInput) (out found, err error) {
		if in.Limit < 0 || in.Limit > recall.MaxLimit {
			return out, fmt.Errorf("limit must be from 1 to %d", recall.MaxLimit)
		} else if in.Action == "show" && in.ID == "" {
			return out, errors.New("id is needed for show")
		}
		if in.AllProjects && !c.Setting.Policy.MemoryAccess.ReadOtherProjects {
			c.Notify("other projects are left out, since memory_access.read_other_projects is off")
		}
		err = c.Act(ctx, tools.Action{}, func() error {
			return using(ctx, c, in.Action != "recall", func(m *recall.Memory) (err error) {
				out, err = in.read(ctx, c, m)
				return err
			})
		})
		return out.fitted(), err
	})
}

func (in readInput) read(ctx context.Context, c *tools.Call, m *recall.Memory) (out found, err error) {
	query := recall.Query{Text: in.Query, AllProjects: in.AllProjects, Limit: in.Limit}
	var hits []recall.Hit
	var notices []string
	switch in.Action {
	case "recall":
		var r recall.Result
		r, err = m.Recall(ctx, query)
		hits, notices = r.Hits, r.Notices
	case "probe":
		var p recall.Probe
		p, err = m.Probe(ctx, query)
		added := slices.DeleteFunc(slices.Clone(p.Hopfield), func(h recall.Hit) bool { return !slices.Contains(p.Added, h.ID) })
		hits, notices, out.Probe = slices.Concat(p.Plain, added), p.Notices, compare(p)
	case "show":
		var d memory.Detail
		d, err = m.Show(ctx, in.ID)
		hits, out.Links, out.History = []recall.Hit{{Note: d.Note}}, d.Links, d.History
	case "list":
		limit := cmp.Or(in.Limit, defaultListed)
		filter := memory.Filter{AllProjects: in.AllProjects, Limit: limit + 1}
		if in.Inactive {
			filter.States = []memory.State{memory.Forgotten, memory.Superseded}
		}
		var all []memory.Note
		all, err = m.List(ctx, filter)
		for _, n := range all[:min(len(all), limit)] {
			hits = append(hits, recall.Hit{Note: n})
		}
		out.Truncated = len(all) > limit
	}
	out.Notes = make([]note, len(hits))
	for i, hit := range hits {
		out.Notes[i] = brief(c, hit)
	}
	for _, notice := range notices {
		c.Notify(notice)
	}
	return out, err
}
