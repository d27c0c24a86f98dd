package policy_test

import (
	"strings"
	"testing"
)

func TestDocsKeys(t *testing.T) {
	equal(t, "defaults", newSite(t).load().Docs, "{false  [] 3m0s 20 120000 32000 24 8}")
	p := newSite(t).user(`docs.dirs = ["./guide/"]`).project(`docs.dirs = ["site/pages"]`).trust().load()
	equal(t, "dirs", p.Docs.Dirs, "[guide site/pages]")
	newSite(t).project("docs.after_run = true").trust().refused("a project may only")
	for _, dirs := range []string{`"../x"`, `"/x"`, `".github"`, `"a.b"`, strings.Repeat(`"a",`, 17)} {
		newSite(t).user("docs.dirs = [" + dirs + "]").refused("docs.dirs")
	}
}

func TestDocsModelIsNoWayAroundAManagedModel(t *testing.T) {
	p := newSite(t).managed(`agent.model = "ollama/a"`).user(`docs.model = "openai/b"`).load()
	equal(t, "model", p.Docs.Model, "ollama/a")
}
