package policy_test

import (
	"testing"

	"cordon/policy"
)

func TestGrantCoversRecipesAndRulesOutliveThem(t *testing.T) {
	const recipe = "work/.cordon/agents/x.md"
	s := newSite(t).project(rule("deny", "curl"))
	check := func(state policy.ProjectState, recipes int) {
		t.Helper()
		p := s.load()
		equal(t, "state", p.Project.State, state)
		equal(t, "recipes", len(p.Project.Recipes()), recipes)
		equal(t, "verdict", p.Decide([]string{"curl"}).Verdict, policy.Deny)
	}
	s.trust()
	s.write("work/.cordon/agents/README.md", "").write("work/.cordon/agents/.#x.md", "")
	check(policy.ProjectTrusted, 0)
	s.write(recipe, "one")
	check(policy.ProjectChanged, 1)
	s.trust()
	check(policy.ProjectTrusted, 1)
	s.write(recipe, "two")
	check(policy.ProjectChanged, 1)
	s.write(recipe, "one").link("work/.cordon/agents/y.md", "x.md")
	check(policy.ProjectChanged, 0)
}

func TestManagedModelBindsWorkers(t *testing.T) {
	const fixed = "[agent]\nmodel = 'ollama/a'"
	s := newSite(t).user(fixed)
	must(t, s.load().AllowsModel("openai/b"))
	p := s.managed(fixed).load()
	must(t, p.AllowsModel("ollama/a"))
	if p.AllowsModel("openai/b") == nil {
		t.Error("a worker may have another model than the managed one")
	}
}
