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
