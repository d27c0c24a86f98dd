package recall

import (
	"math"
	"slices"
)

// network is a modern Hopfield network (Ramsauer et al. 2020, "Hopfield Networks is All You Need")
// whose patterns, which have length 1, are the notes nearest to a query.
type network struct {
	patterns []pattern
	beta     float64
}

// attend returns softmax(β·Xᵀξ), and the logarithm of its denominator.
func (n network) attend(state []float32) (weights []float64, logSum float64) {
	weights = make([]float64, len(n.patterns))
	for i, p := range n.patterns {
		weights[i] = n.beta * dot(state, p.vector)
	}
	most, sum := slices.Max(weights), 0.0
	for i := range weights {
		weights[i] = math.Exp(weights[i] - most)
		sum += weights[i]
	}
	for i := range weights {
		weights[i] /= sum
	}
	return weights, most + math.Log(sum)
}

// update returns X·softmax(β·Xᵀξ), whose energy is never higher, and each pattern's weight in it.
func (n network) update(state []float32) (next []float32, weights []float64) {
	weights, _ = n.attend(state)
	next = make([]float32, len(state))
	for i, p := range n.patterns {
		for j, x := range p.vector {
			next[j] += float32(weights[i]) * x
		}
	}
	return next, weights
}

// energy is −lse(β, Xᵀξ) + ½ξᵀξ + β⁻¹·log N + ½, which is never negative.
func (n network) energy(state []float32) float64 {
	_, logSum := n.attend(state)
	return max(0, (math.Log(float64(len(n.patterns)))-logSum)/n.beta+dot(state, state)/2+0.5)
}

// settle returns a query's network, and what its last update gave.
func (t Tuning) settle(s *space) (n network, state []float32, weights []float64) {
	// A model that packs all texts close together needs a larger β to tell them apart.
	n, state = network{s.nearest, t.Beta / (1 - s.baseline)}, s.query
	for range t.Updates {
		state, weights = n.update(state)
	}
	return n, state, weights
}

// associate returns the similarities that the Hopfield policy goes by: the query's own, blended with those
// of the state that it settles in. Any state settles near some note, so that nearness is no evidence of a match.
// It is scaled by that of the query's best one, and so an unrelated query stays unrelated.
func (t Tuning) associate(s *space) map[string]float64 {
	_, state, _ := t.settle(s)
	cosines := make([]float64, len(s.nearest))
	length := max(math.Sqrt(dot(state, state)), math.SmallestNonzeroFloat32)
	for i, p := range s.nearest {
		cosines[i] = dot(state, p.vector) / length
	}
	best, peak := max(s.similarity(s.nearest[0].cosine), 0), s.similarity(slices.Max(cosines))
	similarities := map[string]float64{}
	for i, p := range s.nearest {
		var settled float64
		if peak > 0 {
			settled = best * s.similarity(cosines[i]) / peak
		}
		similarities[p.id] = (1-t.Blend)*s.similarity(p.cosine) + t.Blend*settled
	}
	return similarities
}
