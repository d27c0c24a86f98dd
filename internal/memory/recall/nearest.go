package recall

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"cordon/internal/memory"
)

// pool is the most vectors that a query keeps, however many notes there are.
const pool = 128

// anchors are about nothing that a project's notes are. Models differ in the cosine that they give unrelated
// texts, from 0 to 0.8, and a query's cosine with these tells where this model's scale starts.
var anchors = [...]string{
	"Simmer the lentils until they are soft.",
	"The heron waited in the reeds at dawn.",
	"Her violin recital was moved to the chapel.",
}

// pattern is a note's vector.
type pattern struct {
	id     string
	vector []float32
	cosine float64 // with the query
}

// space is what one pass over the vectors says of a query.
type space struct {
	query    []float32
	baseline float64            // the query's cosine with unrelated text
	nearest  []pattern          // at most pool, nearest first, and the newer of equals
	matched  map[string]float64 // the cosines of the notes that matched by keyword
	compared int
	misfits  int // vectors of another size
}

// similarity puts a cosine on a scale where 0 is unrelated and 1 the same.
func (s *space) similarity(cosine float64) float64 { return (cosine - s.baseline) / (1 - s.baseline) }

// survey embeds a query and compares it with every vector. Without a space, any notice says why.
func (m *Memory) survey(ctx context.Context, q Query, matches []memory.Note) (_ *space, notices []string, _ error) {
	if m.embedder.name == "" {
		return nil, nil, nil
	}
	if notes, err := m.List(ctx, memory.Filter{AllProjects: q.AllProjects, States: []memory.State{memory.Current}, Limit: 1}); err != nil || len(notes) == 0 {
		return nil, nil, err // with nothing to find, the query goes nowhere
	}
	vectors, err := m.embedder.quickly(ctx, append([]string{q.Text}, anchors[:]...)...)
	if err != nil {
		return nil, []string{fmt.Sprintf("the query was matched by keywords and links alone: %v", err)}, ctx.Err()
	}
	s := &space{query: vectors[0], baseline: baseline(vectors[0], vectors[1:]), matched: map[string]float64{}}
	wanted := map[string]bool{}
	for _, note := range matches {
		wanted[note.ID] = true
	}
	err = m.Vectors(ctx, m.embedder.name, memory.Reach{AllProjects: q.AllProjects}, func(id string, vector []float32) error {
		if len(vector) != len(s.query) {
			s.misfits++
		} else if cosine := s.add(id, vector); wanted[id] {
			s.matched[id] = cosine
		}
		return nil
	})
	if err != nil {
		return nil, nil, err
	}
	if notices, err = m.gaps(ctx, s); s.compared == 0 {
		s = nil
	}
	return s, notices, err
}

// baseline is a median, since a query may be about one anchor after all.
func baseline(query []float32, unrelated [][]float32) float64 {
	var cosines []float64
	for _, vector := range unrelated {
		cosines = append(cosines, dot(query, vector))
	}
	slices.Sort(cosines)
	return min(max(cosines[len(cosines)/2], 0), 0.9)
}

// add keeps a copy of a vector while it is among the nearest, and returns its cosine.
func (s *space) add(id string, vector []float32) float64 {
	s.compared++
	p := pattern{id: id, cosine: dot(s.query, vector)}
	if len(s.nearest) == pool {
		if nearer(p, s.nearest[pool-1]) > 0 {
			return p.cosine
		}
		p.vector, s.nearest = s.nearest[pool-1].vector[:0], s.nearest[:pool-1]
	}
	p.vector = append(p.vector, vector...)
	at, _ := slices.BinarySearchFunc(s.nearest, p, nearer)
	s.nearest = slices.Insert(s.nearest, at, p)
	return p.cosine
}

func nearer(a, b pattern) int { return cmp.Compare(b.cosine, a.cosine) }

// gaps tells of notes that a query's meaning cannot find, if Reembed could mend that.
func (m *Memory) gaps(ctx context.Context, s *space) ([]string, error) {
	if s.misfits > 0 {
		return []string{fmt.Sprintf("%s now makes vectors of another size, so only their words find some notes; run `cordon memory reembed --all`", m.embedder.name)}, nil
	}
	notes, err := m.Unembedded(ctx, m.embedder.name, batch)
	if slices.ContainsFunc(notes, m.sendable) {
		return []string{fmt.Sprintf("some notes have no vector from %s, so only their words find them; run `cordon memory reembed`", m.embedder.name)}, nil
	}
	return nil, err
}

func dot(a, b []float32) (sum float64) {
	for i, x := range a {
		sum += float64(x) * float64(b[i])
	}
	return sum
}
