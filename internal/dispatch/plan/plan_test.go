package plan_test

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"cordon/internal/dispatch/plan"
	"cordon/internal/dispatch/recipe"
	"cordon/internal/reason"
	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/internal/verify"
	"cordon/internal/verify/catalog"
	"cordon/policy"
)

func TestMain(m *testing.M) { os.Exit(testenv.Seeded(m)) }

func newEnv(t *testing.T) plan.Env {
	recipes, err := recipe.Load(policy.Project{})
	fixture.Must(t, err)
	checks, err := catalog.Parse([]byte("version = 1\n[[checks]]\nid = 'test'\ncommand = ['true']"))
	fixture.Must(t, err)
	return plan.Env{Recipes: recipes, Checks: checks, Policy: &policy.Policy{}}
}

func resolve(env plan.Env, text string) (*plan.Resolved, error) {
	p, err := plan.ParseTOML("p.toml", []byte(text))
	if err != nil {
		return nil, err
	}
	return p.Resolve(env)
}

func TestTOMLAndJSONGiveOnePlan(t *testing.T) {
	env := newEnv(t)
	const text = `mode = "pipeline"
review = true
intent = { read_roots = ["./lib/"], write_roots = ["src", "docs", "src/x"], expected_outputs = ["src/a", "docs/b"], verification = ["test"] }
[[tasks]]
task = "Look"
agent = "scout"
[[tasks]]
task = "Fix"
intent.write_roots = ["src"]
[[tasks]]
task = "Tell"
intent = { write_roots = ["docs"], verification = [] }
`
	want, err := resolve(env, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))
	fixture.Must(t, err)
	var got []string
	for _, task := range append(want.Tasks, want.Review.Reviewer) {
		got = append(got, fmt.Sprint(task.ID, task.Intent))
	}
	if !slices.Equal(got, []string{
		"scout-1{[docs lib src] [] [] [] []}", "implementer-2{[docs lib src] [src] [] [src/a] [{test }]}",
		"implementer-3{[docs lib src] [docs] [] [docs/b] []}", "review{[docs lib src] [] [] [] []}",
	}) {
		t.Errorf("%q", got)
	}
	p, err := plan.ParseJSON([]byte(`{"mode": "pipeline", "review": {"max_cycles": 2}, "model": null,
		"intent": {"read_roots": ["lib"], "write_roots": ["docs", "src"], "expected_outputs": ["docs/b", "src/a"], "verification": {"check": "test"}},
		"tasks": [{"task": "Look", "agent": "scout"}, {"task": "Fix", "intent": {"write_roots": ["src"]}}, {"task": "Tell", "intent": {"write_roots": ["docs"], "verification": []}}]}`))
	fixture.Must(t, err)
	same, err := p.Resolve(env)
	fixture.Must(t, err)
	var stored plan.Resolved
	data, _ := json.Marshal(same)
	fixture.Must(t, json.Unmarshal(data, &stored))
	if !reflect.DeepEqual(&stored, want) || stored.Digest() != want.Digest() {
		t.Errorf("%+v differs from %+v", stored, want)
	}
}

func TestRefusals(t *testing.T) {
	env := newEnv(t)
	const one = "task = 't'\n"
	for text, want := range map[string]string{
		"briefing = 'b'":        "plan_malformed: there is no task",
		one + "tasks = ['u']":   "plan_malformed: there are both",
		`task = "a\u0000"`:      "plan_malformed: task 1: its text has a NUL",
		one + "mode = 'race'":   "plan_malformed: mode:",
		one + "timeout = 5":     `plan_malformed: p.toml:2: "timeout" must be a text`,
		one + "timeout = '0s'":  "plan_malformed: timeout:",
		one + "Mode = 'x'":      `plan_malformed: p.toml:2: there is no key "Mode"`,
		"a = 1\nversion = 2":    "plan_version_unsupported: p.toml:2:",
		one + "agent = 'other'": "recipe_unknown: task 1:",
		"[[tasks]]\ntask = 'a'\n[[tasks]]\ntask = 'b'\n[tasks.intent]\nwrite_root = []":       "plan_malformed: p.toml:6: there is no key",
		"tasks = [{id = 'a', task = 't'}, {id = 'a', task = 'u'}]":                            "plan_malformed: two tasks",
		"tasks = [{task = 't', agent = 'scout', max_summary_bytes = 9}]":                      "plan_malformed: task 1: max_summary_bytes",
		"intent.write_roots = ['src']\ntasks = [{task = 't', intent.write_roots = ['src2']}]": "intent_scope_widening: task 1:",
		"intent.read_roots = ['src']\ntasks = [{task = 't', intent.write_roots = ['.']}]":     "intent_scope_widening: task 1:",
		"intent.write_roots = []\ntasks = [{task = 't', intent.write_roots = ['a']}]":         "intent_scope_widening: task 1:",
		"intent.expected_outputs = ['a']\ntasks = [{task = 't', intent.write_roots = ['b']}]": "intent_output_outside_write_roots: no task",
		"tasks = [{task = 't', agent = 'qa', intent.write_roots = ['a']}]":                    "intent_write_roots_for_read_only_role: task 1:",
		one + "agent = 'reviewer'\nintent.write_roots = ['a']":                                "intent_write_roots_for_read_only_role:",
		one + "intent = {write_roots = ['a'], expected_outputs = ['b']}":                      "intent_output_outside_write_roots:",
		one + "intent = {read_roots = ['a'], relevant_paths = ['b']}":                         "intent_relevant_outside_roots:",
		one + "intent.read_roots = []":                                                        "intent_path_invalid:",
		one + "intent.write_roots = ['a/../..']":                                              "intent_path_invalid:",
		one + "intent.write_roots = ['.git/hooks']":                                           "intent_path_invalid:",
		one + "intent.write_roots = ['src/**']":                                               "intent_path_invalid:",
		one + "spec = '/etc/spec.md'":                                                         "intent_path_invalid: spec:",
		one + "intent.verification = ['go test']":                                             "intent_check_unknown:",
		one + "mode = 'compete'":                                                              "plan_malformed: checks pick the winner",
		one + "mode = 'compete'\ncandidates = 1":                                              "plan_malformed: candidates is 1",
		one + "mode = 'council'\nagent = 'implementer'":                                       "plan_role_mismatch:",
		one + "review.agent = 'implementer'":                                                  "plan_role_mismatch: review:",
		one + "review.max_cycles = 5":                                                         "plan_malformed: review: max_cycles",
		one + "target.branch = 'b'":                                                           "plan_malformed: target:",
		one + "#" + strings.Repeat("x", plan.MaxSize):                                         "plan_too_large:",
	} {
		if _, err := resolve(env, text); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%.100q: %v, want %s", text, err, want)
		}
	}
	env.ByModel, env.Checks, env.NoChecks = true, nil, verify.ErrUntrusted
	for text, want := range map[string]reason.Code{"model = 'openai/x'": plan.ModelForbidden, "intent.verification = 'test'": plan.UntrustedCheck} {
		if _, err := resolve(env, one+text); reason.Of(err) != want {
			t.Errorf("from a model, %s: %v", text, err)
		}
	}
}

func TestNoTaskExceedsItsBatch(t *testing.T) {
	env, names, accepted := newEnv(t), []string{".", "a", "a/b", "a/b/c", "ab", "b"}, 0
	roots := rapid.OneOf(rapid.Just([]string(nil)), rapid.SliceOfN(rapid.SampledFrom(names), 0, 2))
	// The test's own reading of a scope: a list that is left out falls back to the next.
	holds := func(name string, lists ...[]string) bool {
		i := slices.IndexFunc(lists, func(list []string) bool { return list != nil })
		return i < 0 || slices.ContainsFunc(lists[i], func(root string) bool { return root == "." || strings.HasPrefix(name+"/", root+"/") })
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 20 {
			batch := plan.Intent{ReadRoots: roots.Draw(t, "read"), WriteRoots: roots.Draw(t, "write")}
			own := plan.Intent{ReadRoots: roots.Draw(t, "own read"), WriteRoots: roots.Draw(t, "own write")}
			agent := rapid.SampledFrom([]string{"implementer", "scout"}).Draw(t, "agent")
			r, err := plan.Plan{Intent: batch, Tasks: []plan.Item{{Task: "t", Agent: agent, Intent: own}, {Task: "u"}}}.Resolve(env)
			if err != nil {
				if reason.Of(err) == "" {
					t.Fatalf("no code: %v", err)
				}
				continue
			}
			accepted++
			got := r.Tasks[0].Intent
			for _, name := range names {
				writes := len(got.WriteRoots) > 0 && holds(name, got.WriteRoots)
				if writes && (agent == "scout" || !holds(name, batch.WriteRoots, batch.ReadRoots) || !holds(name, own.WriteRoots)) {
					t.Fatalf("%+v writes %s", got, name)
				}
				if (writes || holds(name, got.ReadRoots)) && !holds(name, batch.ReadRoots) && !holds(name, batch.WriteRoots, []string{}) {
					t.Fatalf("%+v reads %s", got, name)
				}
			}
		}
	})
	if accepted < 100 {
		t.Errorf("only %d plans were accepted", accepted)
	}
}
