package recall

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"cordon/internal/memory"
	"cordon/policy"
)

// The number of hits that a Query gets without asking, and at most.
const (
	DefaultLimit = 8
	MaxLimit     = 100
)

// Keywords is the Policy of a Result that no vector had a part in.
const Keywords = "keywords"

// How a hit was found.
const (
	ViaKeyword     = "keyword"     // it has a word of the query
	ViaMeaning     = "meaning"     // its vector is near the query's
	ViaAssociation = "association" // it is not, but is near the state that Hopfield recall settled in
	ViaLink        = "link"        // it is linked to one of the best hits
)

// Query asks for notes.
type Query struct {
	Text        string
	AllProjects bool
	Limit       int // 0 is DefaultLimit
}

// Hit is a note that was found.
type Hit struct {
	memory.Note
	Via []string `json:"via"`
}

// Result answers a Query. Its lists are never nil.
type Result struct {
	Hits    []Hit    `json:"hits"`    // best first
	Policy  string   `json:"policy"`  // what ranked them: Keywords, policy.RecallPlain or policy.RecallHopfield
	Notices []string `json:"notices"` // for the caller to show; Notify does not get them
}

// Recall returns the notes that match a query, which may be none. Unless ReadOnly, it counts each as recalled.
func (m *Memory) Recall(ctx context.Context, q Query) (Result, error) {
	e, err := m.gather(ctx, q)
	if err != nil {
		return Result{}, err
	}
	r := Result{Policy: m.inForce(e), Notices: e.notices}
	if r.Hits, err = m.rank(ctx, e, r.Policy); err != nil {
		return Result{}, err
	}
	if len(r.Hits) > 0 && !m.options.ReadOnly {
		// A full disk should not keep anyone from reading.
		if err := m.Reinforce(ctx, ids(r.Hits)); err != nil {
			r.Notices = append(r.Notices, fmt.Sprintf("this recall was not counted: %v", err))
		}
	}
	return r, nil
}

// evidence is what any policy ranks by.
type evidence struct {
	Query
	matches []memory.Note // by keyword, best first
	space   *space        // nil without vectors
	notices []string
}

// depth is the fewest matches by keyword that meet the vectors, so that a short list is the start of a longer one.
const depth = 32

func (m *Memory) gather(ctx context.Context, q Query) (e evidence, err error) {
	if q.Text = strings.TrimSpace(strings.TrimPrefix(q.Text, "\ufeff")); q.Text == "" {
		return e, errors.New("the query is empty; give some words or a question")
	} else if q.Limit < 0 || q.Limit > MaxLimit {
		return e, fmt.Errorf("the limit is %d; choose one from 1 to %d", q.Limit, MaxLimit)
	} else if q.Limit == 0 {
		q.Limit = DefaultLimit
	}
	e.Query = q
	wanted := max(q.Limit, seeds)
	if m.embedder.name != "" {
		wanted = max(wanted, depth)
	}
	if e.matches, err = m.Search(ctx, q.Text, memory.Reach{AllProjects: q.AllProjects}, wanted); err != nil {
		return e, err
	}
	e.space, e.notices, err = m.survey(ctx, q, e.matches)
	e.notices = append([]string{}, e.notices...)
	return e, err
}

func (m *Memory) inForce(e evidence) string {
	if e.space == nil {
		return Keywords
	}
	return m.policy.Recall
}

// similarities returns what a policy makes of the vectors.
func (m *Memory) similarities(s *space, by string) map[string]float64 {
	if by == policy.RecallHopfield {
		return m.tuning.associate(s)
	}
	all := map[string]float64{}
	for _, p := range s.nearest {
		all[p.id] = s.similarity(p.cosine)
	}
	return all
}

func ids(hits []Hit) []string {
	all := make([]string, len(hits))
	for i, hit := range hits {
		all[i] = hit.ID
	}
	return all
}
