package manifest

import (
	"maps"
	"slices"
)

// Summary is what a reviewer looks at first. Its lists are sorted, and repeat nothing.
type Summary struct {
	Iteration            string   `json:"iteration"`
	Base                 string   `json:"base"`
	Changes              int      `json:"changes"`
	AuthorityLevels      []string `json:"authority_levels"`
	Components           []string `json:"components"`
	Files                []string `json:"files"`
	PredictedRegressions []string `json:"predicted_regressions"`
	ValidationSteps      int      `json:"validation_steps"`
	Evidence             []Bundle `json:"evidence"`
}

// Summary is nil if anything is wrong but that a bundle does not resolve.
func (c *Checked) Summary() *Summary {
	if c.More > 0 || slices.ContainsFunc(c.Listed, func(p Problem) bool { return p.Reason != ErrEvidence }) {
		return nil
	}
	gather := func(of func(Change) []string) []string {
		all := []string{}
		for _, change := range c.Changes {
			all = append(all, of(change)...)
		}
		slices.Sort(all)
		return slices.Compact(all)
	}
	s := &Summary{
		Iteration: c.IterationID, Base: c.BaseGitSha, Changes: len(c.Changes), Evidence: []Bundle{},
		AuthorityLevels:      gather(func(c Change) []string { return []string{c.AuthorityLevel} }),
		Components:           gather(func(c Change) []string { return c.ComponentIDs }),
		Files:                gather(func(c Change) []string { return c.FilesChanged }),
		PredictedRegressions: gather(func(c Change) []string { return c.PredictedRegressions }),
	}
	for _, change := range c.Changes {
		s.ValidationSteps += len(change.ValidationPlan)
	}
	for _, id := range slices.Sorted(maps.Keys(c.Bundles)) {
		s.Evidence = append(s.Evidence, c.Bundles[id])
	}
	return s
}
