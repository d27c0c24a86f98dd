package recipe_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"cordon/internal/dispatch/recipe"
	"cordon/internal/reason"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
)

const sample = "---\ndescription: Prüft 移行 🚀\nrole: writer\ntools: [read_file, edit_file]\ntimeout: 5m\n---\nOne.\n---\nTwo.\n"

func TestRecipeAsPeopleSaveIt(t *testing.T) {
	want, err := recipe.Parse("x.md", []byte(sample))
	if err != nil || want.Prompt != "One.\n---\nTwo." || want.Role != recipe.Writer || len(want.Tools) != 2 || want.Timeout.Minutes() != 5 {
		t.Fatalf("%+v, %v", want, err)
	}
	for _, text := range []string{
		"\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"), "\n\n" + strings.Replace(sample, "---", "--- ", 2), strings.ReplaceAll(sample, "\n", "\r"),
		strings.NewReplacer("[", "", "]", "").Replace(sample), strings.Replace(sample, "role: writer", "name: x # its id\n'role': \"writer\"", 1),
	} {
		if got, err := recipe.Parse("x.md", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}

func TestRefusalsHaveACodeAndALine(t *testing.T) {
	with := func(settings string) string { return "---\ndescription: d\n" + settings + "\n---\nDo it." }
	cases := map[string]string{
		with("result: plan\nrol: writer"):              "recipe_malformed: x.md:4: rol: there is no such key",
		with("role: read-only\nrole: writer"):          "recipe_malformed: x.md:4: role is set on line 3",
		with("result: plan\ntools: [write_file]"):      "recipe_tool_forbidden: x.md:4:",
		with("role: writer\ntools:"):                   "recipe_malformed: x.md:4: tools: it needs a list",
		with("role: writer\nresult: review"):           "recipe_malformed: x.md:4: result:",
		with("result: council-ballot"):                 "recipe_malformed: x.md:3: result:",
		with("result: plan\nmax_summary_bytes: 9"):     "recipe_malformed: x.md:4: max_summary_bytes is only",
		with("role: writer\nmax_summary_bytes: 32769"): "recipe_malformed: x.md:4: max_summary_bytes:",
		with("role: writer\nmax_turns: 1.5"):           "recipe_malformed: x.md:4: max_turns:",
		with("role: &a writer\nmodel: *a"):             "recipe_malformed: x.md:4: model: it needs one plain value",
		with("model: a: b"):                            "recipe_malformed: x.md:3: invalid YAML",
		with("later: true\nversion: 2"):                "recipe_version_unsupported: x.md:4:",
		with(""):                                       "recipe_malformed: x.md:1: result is missing",
		"---\n---\nDo it.":                             "recipe_malformed: x.md:",
		"Do it.":                                       "recipe_malformed: x.md:1: a recipe starts",
		"---\nrole: writer\n":                          "recipe_malformed: x.md:1: the settings must stand",
		"\xff\xfe-\x00-\x00":                           "recipe_malformed: x.md:1: the file is not UTF-8",
		sample + strings.Repeat("x", 64<<10):           "recipe_malformed: x.md:1: the file is larger",
	}
	for _, tool := range []string{"dispatch", "memory_write", "decide", "ask_user"} {
		cases[with("role: writer\ntools: "+tool)] = "recipe_tool_forbidden: x.md:4:"
	}
	for text, want := range cases {
		if _, err := recipe.Parse("x.md", []byte(text)); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%.80q: %v, want %s", text, err, want)
		}
	}
}

func TestProjectRecipesNeedTrustAndCannotWidenARole(t *testing.T) {
	load := func(state policy.ProjectState, name string) (*recipe.Set, error) {
		return recipe.Load(policy.Project{State: state, Files: []policy.ProjectFile{{Name: "agents/" + name, Content: []byte(sample)}}})
	}
	for state, want := range map[policy.ProjectState]reason.Code{
		policy.ProjectTrusted: "", policy.ProjectUntrusted: recipe.Untrusted, policy.ProjectChanged: recipe.Untrusted, policy.ProjectForbidden: recipe.Untrusted,
	} {
		set, err := load(state, "x.md")
		fixture.Must(t, err)
		if _, err := set.Get("x"); reason.Of(err) != want {
			t.Errorf("%s: %v", state, err)
		}
	}
	if _, err := load(policy.ProjectTrusted, "reviewer.md"); reason.Of(err) != recipe.RoleWidening {
		t.Errorf("a reviewer that writes: %v", err)
	}
	set, err := load(policy.ProjectUntrusted, "reviewer.md")
	fixture.Must(t, err)
	var roles []string
	for _, r := range set.All() {
		roles = append(roles, fmt.Sprint(r.ID, " ", r.Role, " ", slices.Contains(r.Tools, "shell") || slices.Contains(r.Tools, "git")))
	}
	if got := strings.Join(roles, ", "); got != "documenter writer false, implementer writer true, planner read-only true, qa read-only true, reviewer read-only true, scout read-only true" {
		t.Error(got)
	}
}
