package lessons

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"cordon/internal/memory"
)

// The budget of a prompt: 400 tokens, at the agent's estimate of three bytes each.
const (
	mostLessons = 5
	mostBytes   = 400 * 3
)

// Use says whether a model gets a lesson, or why not.
type Use string

// The uses.
const (
	InPrompt   Use = "in_prompt"
	NoRoom     Use = "over_budget"
	Unapproved Use = "not_approved"
	Expired    Use = "stale"
	Suppressed Use = "suppressed"
	Uncited    Use = "no_evidence"
	Withheld   Use = "withheld"
	Elsewhere  Use = "other_project"
	Disabled   Use = "memory_off" // which is for a caller to say
)

// Section is the lessons of a prompt.
type Section struct {
	Text    string         // a line for each, and empty for none
	Uses    map[string]Use // by id
	Notices []string       // of Shield's, for the user
}

// Select chooses among lessons as a Store has screened them: the workspace's before the global ones, and the last approved first.
func Select(all []memory.Lesson, workspace string, now time.Time) Section {
	s := Section{Uses: map[string]Use{}}
	global := func(l memory.Lesson) int { return map[bool]int{true: 1}[l.Scope == memory.Global] }
	count := 0
	for _, l := range slices.SortedFunc(slices.Values(all), func(a, b memory.Lesson) int {
		return cmp.Or(cmp.Compare(global(a), global(b)), b.Reviewed.Compare(a.Reviewed), cmp.Compare(a.ID, b.ID))
	}) {
		use := use(l, workspace, now)
		if use == Withheld {
			s.Notices = append(s.Notices, fmt.Sprintf("Shield keeps lesson %s out of the prompt; `cordon memory reject %[1]s` retires it", l.ID))
		} else if line := line(l); use == InPrompt && (count == mostLessons || len(s.Text)+len(line) > mostBytes) {
			use = NoRoom
		} else if use == InPrompt {
			if s.Text, count = s.Text+line, count+1; l.Warning != "" {
				s.Notices = append(s.Notices, fmt.Sprintf("lesson %s: %s", l.ID, l.Warning))
			}
		}
		s.Uses[l.ID] = use
	}
	return s
}

func use(l memory.Lesson, workspace string, now time.Time) Use {
	switch {
	case Stale(l, now):
		return Expired
	case l.Review != memory.Approved:
		return Unapproved
	case len(l.Regressions) > 0:
		return Suppressed
	case len(l.Evidence) == 0:
		return Uncited
	case l.Scope != workspace && l.Scope != memory.Global:
		return Elsewhere
	case l.Withheld:
		return Withheld
	}
	return InPrompt
}

// line has no line break but its last, so a text cannot pass for another lesson.
func line(l memory.Lesson) string {
	scope := "this workspace"
	if l.Scope == memory.Global {
		scope = memory.Global
	}
	return oneLine(fmt.Sprintf("- lesson %s (%s; evidence %s): %s %s", l.ID, scope, strings.Join(l.Evidence, ", "), l.Text, l.Warning)) + "\n"
}
