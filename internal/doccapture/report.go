package doccapture

import (
	"fmt"
	"slices"
	"strings"

	"cordon/internal/agentrun"
)

// Lines tells a person what was written and why. There are none for an empty proposal.
func (r Result) Lines() (lines []string) {
	for _, page := range r.Pages {
		verb := "proposed"
		if page.Written && page.Created {
			verb = "created"
		} else if page.Written {
			verb = "changed"
		}
		lines = append(lines, verb+" "+page.Path)
		for _, i := range slices.Compact(slices.Sorted(slices.Values(page.Findings))) {
			f := r.Findings[i]
			var places []string
			for _, c := range f.Citations {
				places = append(places, fmt.Sprintf("%s:%d-%d", c.Source, c.Start, c.End))
			}
			lines = append(lines, fmt.Sprintf("  %s: %s (%s)", f.Status, agentrun.Brief(f.Claim), strings.Join(places, ", ")))
		}
	}
	for _, item := range r.Unresolved {
		lines = append(lines, "unresolved: "+item)
	}
	if len(lines) == 0 {
		return nil
	}
	for _, item := range r.Qualifications {
		lines = append(lines, "qualification: "+item)
	}
	return append(lines, fmt.Sprintf("documentation took turns: %d, files: %d, tokens: %d; files that did not fit: %d",
		r.Budget.Requests, len(r.Read), r.Usage.Total(), r.Budget.Omitted+r.Budget.Refusals))
}
