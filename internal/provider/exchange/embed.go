package exchange

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"cordon/internal/egress"
	"cordon/internal/provider"
)

// MaxDimensions is the most numbers in one embedding.
const MaxDimensions = 16384

// Embedder embeds texts through a client that tries once.
type Embedder struct {
	Service
	// Attempt returns the server's JSON for each text's vector, in order.
	Attempt func(ctx context.Context, texts []string) ([]gjson.Result, error)
	// Dump, if set, gets each attempt's texts and its failure.
	Dump func(request any, reply *provider.Reply, failure error)
}

// Embed returns a vector of length 1 for each text, all of one size. It retries as Complete does,
// or in a hurry once. Errors hold no key, and may match provider.ErrInputRefused, ErrBadVectors,
// ErrUnavailable, policy.ErrNetworkRefused or the context's error.
func (e *Embedder) Embed(ctx context.Context, texts []string, hurry bool) ([][]float32, error) {
	p := patient
	if hurry {
		p = hurried
	}
	return retry(ctx, p, nil, func() ([][]float32, *failure) {
		vectors, f := e.try(ctx, texts)
		if e.Dump != nil {
			var outcome error
			if f != nil {
				outcome = f
			}
			e.Dump(map[string]any{"input": texts}, nil, outcome)
		}
		return vectors, f
	})
}

func (e *Embedder) try(ctx context.Context, texts []string) ([][]float32, *failure) {
	answers, err := e.Attempt(egress.WithLimit(ctx, provider.MaxReply), texts)
	if err != nil {
		f := e.judge(err)
		// llama.cpp answers 500 to a text that is too long, and Ollama to one whose vector is not a number.
		lasting := f.status == 500 && (strings.Contains(f.text, "too large to process") || strings.Contains(f.text, "NaN"))
		if f.status == 400 || f.status == 422 || lasting || errors.Is(f, provider.ErrContextOverflow) {
			f.text = strings.TrimPrefix(f.text, provider.ErrContextOverflow.Error()+": ")
			f.kind, f.passing = provider.ErrInputRefused, false
		} else if f.status == 501 { // what both say of a model that is not for embeddings
			f.passing = false
		}
		return nil, f
	}
	vectors, err := unitVectors(answers, len(texts))
	if err != nil {
		return nil, &failure{kind: provider.ErrBadVectors, text: fmt.Sprintf("%s sent %v; check that the model is one for embeddings", e.Origin, err)}
	}
	return vectors, nil
}

func unitVectors(answers []gjson.Result, want int) ([][]float32, error) {
	if len(answers) != want {
		return nil, fmt.Errorf("%d vectors for %d texts", len(answers), want)
	}
	vectors := make([][]float32, want)
	for i, answer := range answers {
		var numbers []float64
		answer.ForEach(func(_, value gjson.Result) bool {
			if value.Type != gjson.Number {
				value.Num = math.NaN()
			}
			numbers = append(numbers, value.Num)
			return len(numbers) <= MaxDimensions
		})
		var length float64
		for _, x := range numbers {
			length = math.Hypot(length, x)
		}
		switch {
		case !answer.IsArray(), slices.ContainsFunc(numbers, math.IsNaN), math.IsInf(length, 0):
			return nil, errors.New("a vector that is not a list of numbers")
		case len(numbers) > MaxDimensions:
			return nil, fmt.Errorf("a vector of over %d numbers", MaxDimensions)
		case length == 0:
			return nil, errors.New("a vector that is empty or all zeros")
		case i > 0 && len(numbers) != len(vectors[0]):
			return nil, fmt.Errorf("vectors of both %d and %d numbers", len(vectors[0]), len(numbers))
		}
		vectors[i] = make([]float32, len(numbers))
		for j, x := range numbers {
			vectors[i][j] = float32(x / length)
		}
	}
	return vectors, nil
}
