package main

import (
	"context"
	"log"

	"cordon/internal/memory/recall"
	"cordon/policy"
)

// merit is the mean over all queries of nDCG, or for one without an answer of whether no vector was said to match.
func merit(all outcomes) float64 {
	values := all.of("", ndcg)
	for _, wrong := range all.of(unanswerable, byVector) {
		values = append(values, 1-wrong)
	}
	return mean(values)
}

// tune goes twice through the numbers that all policies share, one at a time, and then tries each mix of Hopfield's own.
// A blend of 0 is left out, since that is plain recall.
func (l *lab) tune(ctx context.Context, queries []row) (recall.Tuning, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	t := recall.Tuning{Floor: 0.25, Keyword: 0.15, Decay: 3, Link: 0.5, Beta: 16, Updates: 1, Blend: 0.5}
	best, most := t, -1.0
	try := func(policies ...string) {
		var all outcomes
		for _, by := range policies {
			some, err := l.ask(ctx, by, t, queries)
			if err != nil {
				cancel(err)
				return
			}
			all = append(all, some...)
		}
		log.Printf("%s %+v: %.4f", policies, t, merit(all))
		if merit(all) > most {
			best, most = t, merit(all)
		}
	}
	vary := func(number *float64, values ...float64) {
		for _, *number = range values {
			try(recall.Keywords, policy.RecallPlain)
		}
		t = best
	}
	for range 2 {
		vary(&t.Floor, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4)
		vary(&t.Keyword, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3)
		vary(&t.Decay, 0.5, 1, 3, 10)
		vary(&t.Link, 0.3, 0.5, 0.7, 0.9)
	}
	most = -1
	for _, t.Beta = range []float64{4, 8, 16, 32, 64} {
		for _, t.Updates = range []int{1, 3} {
			for _, t.Blend = range []float64{0.25, 0.5, 1} {
				try(policy.RecallHopfield)
			}
		}
	}
	return best, context.Cause(ctx)
}
