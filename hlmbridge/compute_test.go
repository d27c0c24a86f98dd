package hlmbridge_test

import (
	"context"
	"testing"

	"cordon/hlmbridge"
	"cordon/internal/testenv/fixture"
)

func TestARefusalDoesNotWaitForTheInputs(t *testing.T) {
	s := newSite(t)
	fixture.Must(t, s.Setting.Home.Create())
	s.write(s.Setting.Home.ConfigFile(), "[[commands]]\nmatch = ['python3']\ndecision = 'deny'")
	endless := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	_, err := at(t, s.dir, imageA).Compute(t.Context(), hlmbridge.Computation{Operation: "preview", Prepare: endless}, nil)
	fixture.Fails(t, err, `deny "python3"`)
}

func TestAnAlteredInputGoesBeforeTheStepsFailure(t *testing.T) {
	s := newSite(t) // whose image does not exist
	p := s.preview("a")
	s.write(p.Path("candidate"), "other")
	_, err := s.Compute(t.Context(), hlmbridge.Computation{Operation: "evaluate", Verify: []hlmbridge.Verifier{p}}, nil)
	fixture.Fails(t, err, "has been altered")
}
