package main

import (
	"math"
	"math/rand/v2"
	"slices"

	"cordon/internal/memory/recall"
)

// outcome is what one query got.
type outcome struct {
	kind     string
	answers  int
	right    []bool // for each hit
	byVector bool   // some hit is said to match by its vector
}

type (
	outcomes []outcome
	metric   func(outcome) float64
)

func recallAt(k int) metric {
	return func(o outcome) (share float64) {
		for _, right := range o.right[:min(k, len(o.right))] {
			if right {
				share += 1 / float64(o.answers)
			}
		}
		return share
	}
}

func reciprocalRank(o outcome) float64 {
	if place := slices.Index(o.right, true); place >= 0 {
		return 1 / float64(place+1)
	}
	return 0
}

func ndcg(o outcome) float64 {
	var gain, ideal float64
	for place := range recall.DefaultLimit {
		worth := 1 / math.Log2(float64(place+2))
		if place < len(o.right) && o.right[place] {
			gain += worth
		}
		if place < o.answers {
			ideal += worth
		}
	}
	return gain / ideal
}

func hits(o outcome) float64 { return float64(len(o.right)) }

func byVector(o outcome) float64 {
	if o.byVector {
		return 1
	}
	return 0
}

// of returns a metric for each query of a kind, or with "" for each that has an answer.
func (all outcomes) of(kind string, m metric) (values []float64) {
	for _, o := range all {
		if o.kind == kind || kind == "" && o.kind != unanswerable {
			values = append(values, m(o))
		}
	}
	return values
}

func mean(values []float64) (sum float64) {
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}

// interval is the 95% paired bootstrap interval of the mean of a less b.
func interval(a, b []float64) (low, high float64) {
	const resamples = 10000
	random := rand.New(rand.NewPCG(1, 1))
	means := make([]float64, resamples)
	for i := range means {
		for range a {
			j := random.IntN(len(a))
			means[i] += (a[j] - b[j]) / float64(len(a))
		}
	}
	slices.Sort(means)
	return means[resamples/40], means[resamples-1-resamples/40]
}
