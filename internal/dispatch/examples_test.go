package dispatch

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"cordon/internal/dispatch/plan"
	"cordon/internal/dispatch/recipe"
	"cordon/internal/handoff"
	"cordon/internal/reason"
	"cordon/internal/testenv/fixture"
	"cordon/internal/verify/catalog"
	"cordon/policy"
)

func TestPublishedPlansResolve(t *testing.T) {
	p, err := policy.Load(policy.Sources{})
	fixture.Must(t, err)
	recipes, err := recipe.Load(p.Project)
	fixture.Must(t, err)
	env := plan.Env{Policy: p, Recipes: recipes, Checks: &catalog.Catalog{Checks: []catalog.Check{{ID: "go-test"}}}}
	names, _ := filepath.Glob("../../examples/dispatch/*.toml")
	if len(names) == 0 {
		t.Fatal("there are no examples")
	}
	for _, name := range append(names, "../../docs/dispatch.md") {
		data, err := os.ReadFile(name)
		fixture.Must(t, err)
		if block := regexp.MustCompile("(?s)```toml\n(.*?)```").FindSubmatch(data); block != nil {
			data = block[1]
		}
		asked, err := plan.ParseTOML(name, data)
		if err == nil {
			_, err = asked.Resolve(env)
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestUnusableStateIsRefused(t *testing.T) {
	const tasks = `"plan": {"tasks": [{}]}}`
	for stored, want := range map[string]reason.Code{`{"version": 1, ` + tasks: "", `{"version": 2, ` + tasks: Unreadable, `{"version": 1}`: Unreadable, `[`: Unreadable} {
		if _, err := Describe(handoff.Info{State: []byte(stored)}, nil); reason.Of(err) != want {
			t.Errorf("%s gave %v", stored, err)
		}
	}
}
