package notes

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"cordon/internal/memory"
	"cordon/internal/memory/recall"
	"cordon/internal/tools"
)

// These keep a result near the 50 KB of the file tools.
const (
	textBudget  = 2 * memory.MaxNote // shared among its notes
	mostDetails = 50                 // links, and entries of a history
)

// found is what memory_read returns.
type found struct {
	Notes     []note          `json:"notes"`
	Links     []memory.Link   `json:"links,omitempty"`
	History   []memory.Change `json:"history,omitempty"`
	Probe     *comparison     `json:"probe,omitempty"`
	Truncated bool            `json:"truncated,omitempty"`
}

// note is as much of one as is worth a model's tokens.
type note struct {
	ID           string        `json:"id"`
	Text         string        `json:"text"`
	Cut          bool          `json:"cut,omitempty" jsonschema:"show has the whole text"`
	Withheld     bool          `json:"withheld,omitempty" jsonschema:"the text is Shield's notice"`
	Scope        string        `json:"scope,omitempty" jsonschema:"global or a path, unless it is this workspace"`
	State        memory.State  `json:"state"`
	SupersededBy string        `json:"superseded_by,omitempty"`
	Source       memory.Source `json:"source"`
	Date         string        `json:"date"`
	Via          []string      `json:"via,omitempty" jsonschema:"how it was found"`
}

func brief(c *tools.Call, h recall.Hit) note {
	n := note{
		ID: h.ID, Text: h.Text, Withheld: h.Withheld, State: h.State, SupersededBy: h.SupersededBy,
		Source: h.Source, Date: h.Created.Format(time.DateOnly), Via: h.Via,
	}
	if h.Scope != c.Setting.Workspace.Root {
		n.Scope = h.Scope
	}
	return n
}

// String quotes the text, so that no note can pass for several, or for Cordon's own words.
func (n note) String() string {
	facts := []string{"by " + string(n.Source), n.Date}
	if n.Scope != "" {
		facts = append(facts, fmt.Sprintf("scope %q", n.Scope))
	}
	if n.State == memory.Forgotten {
		facts = append(facts, "forgotten")
	} else if n.SupersededBy != "" {
		facts = append(facts, "superseded by "+n.SupersededBy)
	}
	if len(n.Via) > 0 {
		facts = append(facts, "found by "+strings.Join(n.Via, " and "))
	}
	if n.Cut {
		facts = append(facts, "cut; show has all of it")
	}
	return fmt.Sprintf("%s (%s): %q", n.ID, strings.Join(facts, ", "), n.Text)
}

// fitted may cut a text anywhere, since the store has had Shield check all of it.
func (f found) fitted() found {
	for i, n := range f.Notes {
		if share := textBudget / len(f.Notes); len(n.Text) > share {
			f.Notes[i].Text, f.Notes[i].Cut = strings.ToValidUTF8(n.Text[:share], ""), true
		}
	}
	if len(f.Links) > mostDetails || len(f.History) > mostDetails {
		f.Links, f.History, f.Truncated = f.Links[:min(len(f.Links), mostDetails)], f.History[max(len(f.History)-mostDetails, 0):], true
	}
	return f
}

func (f found) Text() string {
	var lines []string
	for _, n := range f.Notes {
		lines = append(lines, n.String())
	}
	if len(lines) == 0 {
		lines = append(lines, "No notes were found.")
	}
	for _, l := range f.Links {
		lines = append(lines, fmt.Sprintf("link: %s %q %s", l.From, l.Relation, l.To))
	}
	for _, c := range f.History {
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("history: %s %s: %s %s", c.Time.Format(time.DateOnly), c.Source, c.Action, c.Other)))
	}
	if f.Probe != nil {
		text, _ := json.Marshal(f.Probe)
		lines = append(lines, "probe: "+string(text))
	}
	if f.Truncated {
		lines = append(lines, "[there is more than this]")
	}
	return strings.Join(lines, "\n")
}

// comparison is a probe with ids in place of notes.
type comparison struct {
	Policy      string             `json:"policy"`
	Plain       []string           `json:"plain"`
	Hopfield    []string           `json:"hopfield"`
	Readings    map[string]float64 `json:"readings,omitempty"`
	Composition map[string]float64 `json:"composition,omitempty"`
}

func compare(p recall.Probe) *comparison {
	ids := func(hits []recall.Hit) []string {
		all := []string{}
		for _, hit := range hits {
			all = append(all, hit.ID)
		}
		return all
	}
	c := &comparison{Policy: p.Policy, Plain: ids(p.Plain), Hopfield: ids(p.Hopfield), Composition: map[string]float64{}}
	if r := p.Readings; r != nil {
		c.Readings = map[string]float64{"energy": r.Energy, "settled_energy": r.SettledEnergy, "novelty": r.Novelty, "mixture": r.Mixture}
		for _, share := range r.Composition {
			c.Composition[share.ID] = share.Weight
		}
	}
	return c
}
