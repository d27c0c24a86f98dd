package hlmbridge

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"cordon/internal/durable"
	"cordon/internal/termtext"
)

// Standing is where a proposal stands.
type Standing string

// The standings.
const (
	StandingActive  Standing = "active"
	StandingApplied Standing = "applied" // below the active one
	StandingPassed  Standing = "passed"
	StandingFailed  Standing = "failed"
	StandingStale   Standing = "stale"
	StandingDamaged Standing = "damaged"
)

// Status is a workbench as its metadata has it. No model or candidate is read.
type Status struct {
	Active    []Revision `json:"active"`
	Proposals []Listed   `json:"proposals"` // newest first
	Events    []Event    `json:"events"`    // the last 500, oldest first
}

// Revision is the active one of a subject.
type Revision struct {
	Subject string   `json:"subject"`
	ID      string   `json:"id"`
	Path    string   `json:"active_path"`
	Applied []string `json:"applied"` // oldest first
}

// Listed is one proposal in brief.
type Listed struct {
	ID       string    `json:"id"`
	Standing Standing  `json:"standing"`
	Subject  string    `json:"subject,omitempty"`
	Script   string    `json:"script,omitempty"`
	Created  time.Time `json:"created,omitzero"`
}

func (s state) standing(p *Proposal) Standing {
	switch line := s.Subjects[p.Subject]; {
	case line.active() == p.ID:
		return StandingActive
	case slices.Contains(line.Applied, p.ID):
		return StandingApplied
	case !p.Passed:
		return StandingFailed
	case line.active() != p.Parent:
		return StandingStale
	}
	return StandingPassed
}

// Status takes no lock, and creates nothing.
func (b *Bench) Status() (Status, error) {
	s, err := b.load()
	status := Status{Active: []Revision{}, Proposals: []Listed{}, Events: append([]Event{}, s.Events...)}
	if err != nil {
		return status, err
	}
	for _, subject := range slices.Sorted(maps.Keys(s.Subjects)) {
		line := s.Subjects[subject]
		status.Active = append(status.Active, Revision{subject, line.active(), filepath.Join(b.proposals(), line.active(), b.Revision), line.Applied})
	}
	ids, err := b.ids()
	for _, id := range ids {
		listed := Listed{ID: id, Standing: StandingDamaged}
		if p, err := b.read(id); err == nil {
			listed = Listed{id, s.standing(p), p.Subject, p.Script, p.Created}
		}
		status.Proposals = append(status.Proposals, listed)
	}
	slices.SortFunc(status.Proposals, func(a, b Listed) int { return b.Created.Compare(a.Created) })
	return status, err
}

// Text is the status for a person.
func (s Status) Text() string {
	var text strings.Builder
	for _, r := range s.Active {
		fmt.Fprintf(&text, "%s: revision %d is active: %s\n", termtext.Line(r.Subject), len(r.Applied), r.Path)
	}
	if len(s.Active) == 0 {
		text.WriteString("No edit is active.\n")
	}
	if len(s.Proposals) == 0 {
		return text.String()
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nID\tSTANDING\tOF\tSCRIPT")
	for _, p := range s.Proposals {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", p.ID, p.Standing, termtext.Line(p.Subject), termtext.Line(p.Script))
	}
	_ = table.Flush()
	return text.String()
}

// Shown is a proposal whose files are intact, and where it stands now.
type Shown struct {
	*Proposal
	Standing Standing `json:"standing"`
	Obstacle string   `json:"obstacle,omitempty"` // why one that passed cannot be applied
}

// Show refuses a proposal that has been altered.
func (b *Bench) Show(ctx context.Context, id string) (shown Shown, err error) {
	s, err := b.load()
	if err != nil {
		return shown, err
	} else if shown.Proposal, err = b.Find(id); err != nil {
		return shown, err
	}
	if shown.Standing = s.standing(shown.Proposal); shown.Passed && !s.applied(shown.ID) {
		obstacle := b.planApply(ctx, &Plan{Proposal: shown.Proposal, state: s})
		if obstacle == nil {
			return shown, nil
		}
		shown.Standing, shown.Obstacle = StandingStale, strings.TrimPrefix(obstacle.Error(), "refused: ")
	}
	return shown, shown.Verify(ctx)
}

// Failed is false: showing a failed proposal is no failure.
func (Shown) Failed() bool { return false }

// Text is the proposal for a person.
func (s Shown) Text() string {
	switch s.Standing {
	case StandingActive:
		return s.Summary() + fmt.Sprintf("It is active. `cordon %s restore %s` takes it back.\n", s.Bench, s.ID)
	case StandingApplied:
		return s.Summary() + "It is applied, and later edits build on it.\n"
	case StandingStale:
		return s.Summary() + "It passed, but cannot be applied now: " + s.Obstacle + ".\n"
	default:
		return s.Proposal.Text()
	}
}

// Discarded lists the proposals that were deleted.
type Discarded struct {
	IDs []string `json:"discarded"`
}

// Text is the list for a person.
func (d Discarded) Text() (text string) {
	for _, id := range d.IDs {
		text += "discarded " + id + "\n"
	}
	return text
}

// Discard deletes proposals that are not applied: those named, or with no ids all of them.
func (b *Bench) Discard(ctx context.Context, ids []string) (Discarded, error) {
	done := Discarded{[]string{}}
	t, err := b.Lock(ctx, Refuse)
	if err != nil {
		return done, err
	}
	defer t.Close()
	s, err := b.load()
	if err != nil {
		return done, err
	}
	var chosen []string
	for _, id := range ids {
		if id, err = b.resolve(s, id); err != nil {
			return done, err
		} else if s.applied(id) {
			return done, refuse("proposal %s is applied, and nothing was discarded; restore it first", id)
		}
		chosen = append(chosen, id)
	}
	if len(ids) == 0 {
		if chosen, err = b.ids(); err != nil {
			return done, err
		}
	}
	slices.Sort(chosen)
	chosen = slices.DeleteFunc(slices.Compact(chosen), s.applied)
	// Each goes whole, by way of the drafts, which Close removes.
	err = b.Runner.Record(ctx, b.Setting, b.operation("discard", chosen...), func() (string, error) {
		if err := os.MkdirAll(t.drafts(), 0o700); err != nil {
			return "", durable.Explain(err)
		}
		for _, id := range chosen {
			if err := os.Rename(filepath.Join(b.proposals(), id), filepath.Join(t.drafts(), id)); err != nil {
				return "", fmt.Errorf("discard proposal %s: %w", id, err)
			}
			done.IDs = append(done.IDs, id)
		}
		return "", nil
	})
	return done, err
}
