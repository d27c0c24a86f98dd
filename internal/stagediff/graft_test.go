package stagediff

import (
	"testing"

	"pgregory.net/rapid"

	"cordon/internal/filetree"
	"cordon/internal/nolink"
	"cordon/internal/stage"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
	"cordon/sandbox"
)

func TestGraftRepeatsChangesOrNamesAConflict(t *testing.T) {
	p, err := policy.Load(policy.Sources{})
	fixture.Must(t, err)
	rapid.Check(t, func(t *rapid.T) {
		_, sc, turn := workspace(t, p)
		ctx := t.Context()
		var stages [2]*stage.Stage
		for i := range stages {
			stages[i], err = turn.Create(ctx, sc, sandbox.User{}, stage.Origin{})
			check(t, err)
			defer stages[i].Close()
			edit(t, stages[i].Files())
			check(t, stages[i].Scan(ctx))
		}
		from, to := stages[0], stages[1]
		own := to.Changes()
		conflicts, err := to.Graft(ctx, from, from.Changes())
		if len(conflicts) > 0 && len(own) > 0 {
			return
		}
		check(t, err)
		dir, err := nolink.Open(to.Files())
		check(t, err)
		defer dir.Close()
		got, err := filetree.Scan(ctx, filetree.Place{Dir: dir, Name: filetree.Top})
		check(t, err)
		for _, c := range append(own, from.Changes()...) {
			have := got.Find(c.Path)
			if kept := c.After == nil && have.IsDir() && len(got.Sub(c.Path)) > 1; !kept && !filetree.Same(have, c.After) {
				t.Fatalf("%q is %+v, want %+v", c.Path, have, c.After)
			}
		}
	})
}
