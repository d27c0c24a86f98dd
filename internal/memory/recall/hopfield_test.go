package recall

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"cordon/internal/testenv/fixture"
)

func length(v []float32) float64 { return math.Sqrt(dot(v, v)) }

func randomSpace(t *rapid.T, most int) (s *space, cosines []float64) {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	v := make([]float32, rapid.IntRange(2, 8).Draw(t, "size"))
	next := func() []float32 { // in one slice, as the store gives them
		for i := range v {
			v[i] = float32(random.NormFloat64())
		}
		for i, l := 0, length(v); i < len(v); i++ {
			v[i] /= float32(l)
		}
		return v
	}
	s = &space{query: slices.Clone(next()), baseline: rapid.Float64Range(0, 0.9).Draw(t, "baseline")}
	for i := range rapid.IntRange(1, most).Draw(t, "notes") {
		cosines = append(cosines, s.add(fmt.Sprint(i), next()))
	}
	return s, cosines
}

func TestOnlyTheNearestAreKept(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, cosines := randomSpace(t, 3*pool)
		slices.Sort(cosines)
		slices.Reverse(cosines)
		var kept []float64
		for _, p := range s.nearest {
			kept = append(kept, dot(s.query, p.vector))
		}
		if want := cosines[:min(pool, len(cosines))]; !slices.Equal(kept, want) {
			t.Fatalf("kept %v; want %v", kept, want)
		}
	})
}

func TestEnergyNeverRises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, _ := randomSpace(t, 20)
		n, state := network{s.nearest, rapid.Float64Range(0.1, 5000).Draw(t, "beta")}, s.query
		for range 4 {
			before := n.energy(state)
			if state, _ = n.update(state); !(n.energy(state) <= before+1e-5) {
				t.Fatalf("it went from %v to %v", before, n.energy(state))
			}
		}
	})
}

// Else a query about nothing in memory would settle on some note, and seem to match it.
func TestSettlingMakesNoNoteABetterMatchThanTheBest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, _ := randomSpace(t, 20)
		best := max(s.similarity(s.nearest[0].cosine), 0)
		for id, similarity := range Tuned().associate(s) {
			if !(similarity <= best+1e-9) {
				t.Fatalf("%s has %v, and the best had %v", id, similarity, best)
			}
		}
	})
}

func TestReadingsFollowTheFormulas(t *testing.T) {
	s := newSite(t)
	s.place(map[string][3]float32{"query": {0.8, 0.6, 0}, "east": {1, 0, 0}, "north": {0, 1, 0}})
	s.options.Tuning = &Tuning{Floor: 0.3, Beta: 5, Updates: 1}
	m := s.open(plain)
	s.remember(m, "north", "east")
	p, err := m.Probe(t.Context(), Query{Text: "query"})
	fixture.Must(t, err)
	// The weights are softmax(4, 3), and the energy is 1 + (ln 2 - ln(e⁴ + e³))/5.
	r := p.Readings
	equal(t, fmt.Sprintf("%d %d %.4f %.4f %.4f %.4f", r.Vectors, r.Patterns, r.Energy, r.SettledEnergy, r.Novelty, r.Mixture), "2 2 0.2760 0.1920 0.2000 1.7900")
	equal(t, fmt.Sprintf("%s %.4f %s %.4f", r.Composition[0].Text, r.Composition[0].Weight, r.Composition[1].Text, r.Composition[1].Weight), "east 0.7311 north 0.2689")
	for query, want := range map[string]float64{"east": 0, "unheard of": 1} {
		p, err := m.Probe(t.Context(), Query{Text: query})
		equal(t, []any{p.Readings.Novelty, err}, []any{want, nil})
	}
}

func TestProbeComparesAndChangesNothing(t *testing.T) {
	s := newSite(t)
	// The cousin is far from the query, but near the best match. The stray is the other way round.
	s.place(map[string][3]float32{"query": {1, 0, 0}, "best": {0.8, 0.6, 0}, "cousin": {0.25, 0.97, 0}, "stray": {0.33, -0.5, 0.8}})
	m := s.open(plain)
	ids := s.remember(m, "best", "cousin", "stray")
	stored := func() []byte {
		database, err := os.ReadFile(s.home + "/memory.sqlite")
		fixture.Must(t, err)
		log, err := os.ReadFile(s.home + "/memory.sqlite-wal")
		fixture.Must(t, err)
		return append(database, log...)
	}
	before, requests := stored(), len(s.All())
	p, err := m.Probe(t.Context(), Query{Text: "query"})
	fixture.Must(t, err)
	finds(t, p.Plain, "best [meaning]", "stray [meaning]")
	finds(t, p.Hopfield, "best [meaning]", "cousin [association]")
	equal(t, []any{p.Added, p.Removed, p.Policy, len(s.All()) - requests, bytes.Equal(stored(), before)}, []any{ids[1:2], ids[2:], "plain", 1, true})

	finds(t, s.recall(m, "query").Hits, "best [meaning]", "stray [meaning]")
	equal(t, bytes.Equal(stored(), before), false)
	finds(t, s.recall(s.open(hopfield), "query").Hits, "best [meaning]", "cousin [association]")
}

func TestProbeWithoutVectors(t *testing.T) {
	s := newSite(t)
	m := s.open("memory.recall = 'hopfield'")
	s.remember(m, "a note")
	p, err := m.Probe(t.Context(), Query{Text: "note"})
	equal(t, []any{p.Configured, p.Policy, p.Readings, p.Added, p.Removed, err}, "[hopfield keywords <nil> [] [] <nil>]")
	finds(t, p.Hopfield, "a note [keyword]")
	tells(t, p.Notices, "embedding_model")
}
