package recall

import (
	"cmp"
	"context"
	"math"
	"slices"

	"cordon/internal/memory"
	"cordon/policy"
)

// Probe compares the two policies on one query. Its lists are never nil.
type Probe struct {
	Model      string    `json:"model"`      // memory.embedding_model
	Configured string    `json:"configured"` // memory.recall
	Policy     string    `json:"policy"`     // what Recall would use now: that, or Keywords
	Plain      []Hit     `json:"plain"`
	Hopfield   []Hit     `json:"hopfield"`
	Added      []string  `json:"added"`    // the ids that only Hopfield has
	Removed    []string  `json:"removed"`  // and those that only Plain has
	Readings   *Readings `json:"readings"` // nil without vectors, and then the two lists are the same
	Notices    []string  `json:"notices"`
}

// Readings describe where a query lies among the vectors. They say nothing of what is true.
type Readings struct {
	Vectors       int     `json:"vectors"`        // compared with the query
	Patterns      int     `json:"patterns"`       // the nearest of them, which make up the network
	Energy        float64 `json:"energy"`         // of the query
	SettledEnergy float64 `json:"settled_energy"` // of the state after the updates, never higher
	Novelty       float64 `json:"novelty"`        // from 0 for a stored text to 1 for one unlike any
	Mixture       float64 `json:"mixture"`        // how many notes that state is in effect made of, from 1 to Patterns
	Composition   []Share `json:"composition"`    // the largest of those
}

// Share is a note's part in a settled state.
type Share struct {
	memory.Note
	Weight float64 `json:"weight"`
}

// A composition names a few notes, and none with a negligible weight.
const (
	maxShares = 5
	minWeight = 0.01
)

// Probe ranks one embedding of a query by both policies. It writes nothing.
func (m *Memory) Probe(ctx context.Context, q Query) (Probe, error) {
	e, err := m.gather(ctx, q)
	if err != nil {
		return Probe{}, err
	}
	p := Probe{Model: m.embedder.name, Configured: m.policy.Recall, Policy: m.inForce(e), Notices: e.notices}
	if p.Model == "" {
		p.Notices = append(p.Notices, "both policies need vectors to differ; set embedding_model under [memory] in your config.toml, and run `cordon memory reembed`")
	}
	if p.Plain, err = m.rank(ctx, e, policy.RecallPlain); err != nil {
		return Probe{}, err
	}
	if p.Hopfield, err = m.rank(ctx, e, policy.RecallHopfield); err != nil {
		return Probe{}, err
	}
	p.Added, p.Removed = without(p.Hopfield, p.Plain), without(p.Plain, p.Hopfield)
	if e.space != nil {
		p.Readings, err = m.measure(ctx, e.space)
	}
	return p, err
}

func without(hits, others []Hit) []string {
	unwanted := ids(others)
	return slices.DeleteFunc(ids(hits), func(id string) bool { return slices.Contains(unwanted, id) })
}

func (m *Memory) measure(ctx context.Context, s *space) (*Readings, error) {
	n, state, weights := m.tuning.settle(s)
	r := &Readings{
		Vectors: s.compared, Patterns: len(s.nearest), Energy: n.energy(s.query), SettledEnergy: n.energy(state),
		Novelty: min(max(1-s.similarity(s.nearest[0].cosine), 0), 1), Composition: []Share{},
	}
	var entropy float64
	var parts []*candidate
	shares := map[string]float64{}
	for i, weight := range weights {
		if weight > 0 {
			entropy -= weight * math.Log(weight)
		}
		if id := s.nearest[i].id; weight >= minWeight {
			parts, shares[id] = append(parts, &candidate{Hit{Note: memory.Note{ID: id}}, weight}), weight
		}
	}
	r.Mixture = math.Exp(entropy)
	slices.SortStableFunc(parts, func(a, b *candidate) int { return cmp.Compare(b.score, a.score) })
	hits, err := m.read(ctx, parts[:min(len(parts), maxShares)])
	for _, hit := range hits {
		r.Composition = append(r.Composition, Share{hit.Note, shares[hit.ID]})
	}
	return r, err
}
