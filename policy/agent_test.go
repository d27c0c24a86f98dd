package policy_test

import (
	"slices"
	"testing"

	"cordon/policy"
)

func agentLaws() map[string]law {
	type P = *policy.Policy
	only := func(get func(P) string, usual, other string) law {
		// Mostly one value, or few pairs of managed files would agree.
		return oneOf(func(p P, v string) bool { return get(p) == v }, usual, usual, usual, other)
	}
	modes := []string{"plan", "suggest", "auto-edit", "full-auto"}
	return map[string]law{
		"agent.model":      only(func(p P) string { return p.Agent.Model }, "ollama/a", "openai/b/c"),
		"agent.fast_model": only(func(p P) string { return p.Agent.FastModel }, "ollama/a", "anthropic/b"),
		"agent.mode": oneOf(func(p P, v string) bool {
			within := modes[:slices.Index(modes, v)+1]
			return subset(p.AllowedModes, within) && (p.Agent.Mode == "" || slices.Contains(p.AllowedModes, p.Agent.Mode))
		}, modes[:3]...),
		"agent.max_turns":  oneOf(func(p P, v int64) bool { return p.Agent.MaxTurns <= v }, 1, 50, 9999),
		"agent.max_tokens": oneOf(func(p P, v int64) bool { return p.Agent.MaxTokens <= v }, 1000, 1<<30),
		"agent.context_tokens": oneOf(func(p P, v int64) bool {
			return v == 0 || p.Agent.ContextTokens > 0 && p.Agent.ContextTokens <= v
		}, 0, 4096, 200000),
		"providers.openai.base_url": only(func(p P) string { return p.Providers.OpenAI }, "https://a.test/v1", "http://localhost:8"),
		"providers.ollama.base_url": only(func(p P) string { return p.Providers.Ollama }, "https://a.test", "http://localhost:8"),
		"web.search_url":            only(func(p P) string { return p.Web.SearchURL }, "https://a.test/search", ""),
	}
}

func TestAgentDefaults(t *testing.T) {
	p := newSite(t).load()
	equal(t, "agent", []any{p.Agent, p.Providers, p.Web}, "[{  suggest 200 20000000 0} { } {}]")
}

// Receipts hold digests, and these are those of version 0.1.
func TestUnsetAgentKeysLeaveTheDigest(t *testing.T) {
	digest := func(text string) string { return newSite(t).user("execution.engine = 'oci'\n" + text).load().Digest() }
	const plain = "sha256:57fd7e8de42e07f070fcafe7ae28c5914a6e67e5d830b4ebe60ca51f811bcc5a"
	const modes = "allowed_modes = ['plan', 'suggest', 'auto-edit']\n"
	equal(t, "digest", digest(modes), plain)
	equal(t, "digest with a default spelt out", digest(modes+"agent.max_turns = 200"), plain)
	equal(t, "digest with a lowered default", digest("allowed_modes = ['plan']"), "sha256:7c6ca0f4681742c254cea22a733b4649d651a2ad22d4b55522be5c0554bcbdad")
	for _, text := range []string{"agent.max_turns = 9", "agent.mode = 'plan'", "agent.model = 'ollama/a'", "providers.openai.base_url = 'https://a.test'"} {
		if digest(text) == plain {
			t.Errorf("%s leaves the digest as it is", text)
		}
	}
}

func TestModelPrecedence(t *testing.T) {
	s := newSite(t).user("agent.model = 'ollama/user'").project("[agent]\nmodel = 'ollama/project'\nfast_model = 'ollama/fast'")
	equal(t, "untrusted", s.load().Agent.Model, "ollama/user")
	p := s.trust().load()
	equal(t, "trusted", []string{p.Agent.Model, p.Agent.FastModel, p.Setting("agent.model").Layer}, "[ollama/project ollama/fast project]")
	s.Flags.Model = "openai/org/flag"
	equal(t, "flag", s.load().Agent.Model, "openai/org/flag")
	s.managed("agent.model = 'ollama/managed'").refused("--model openai/org/flag is not allowed", "0.toml")
	s.Flags.Model = ""
	equal(t, "managed", s.load().Agent.Model, "ollama/managed")
}

func TestProjectChoosesOnlyModels(t *testing.T) {
	for _, text := range []string{
		"agent.mode = 'auto-edit'", "agent.max_turns = 9", "agent.max_tokens = 9", "agent.context_tokens = 4096",
		"[providers.openai]\nbase_url = 'https://a.test'", "providers.ollama.base_url = 'https://a.test'", "web.search_url = 'https://a.test'",
	} {
		newSite(t).project(text).trust().refused("policy.toml:1", "a project may only")
	}
}

func TestModeStaysWithinAllowedModes(t *testing.T) {
	for text, want := range map[string]string{
		"agent.mode = 'full-auto'":                                      "full-auto",
		"allowed_modes = ['full-auto']\nagent.mode = 'full-auto'":       "full-auto",
		"allowed_modes = ['auto-edit', 'plan']":                         "plan",
		"allowed_modes = ['suggest', 'plan']\nagent.mode = 'auto-edit'": "suggest",
		"allowed_modes = ['full-auto']":                                 "",
	} {
		equal(t, text, newSite(t).user(text).load().Agent.Mode, want)
	}
	s := newSite(t)
	s.Flags.Mode = "full-auto"
	equal(t, "a flag with no ceiling", s.load().Agent.Mode, "full-auto")
	s.user("allowed_modes = ['suggest']").refused("--mode full-auto is not allowed", "your config.toml")
	s.managed("allowed_modes = ['plan']").refused("--mode full-auto is not allowed", "administrator")
	s.Flags = policy.Flags{MaxTurns: 11}
	s.managed("agent.max_turns = 10").refused("--max-turns 11 is not allowed")
}

func TestAgentKeysAreChecked(t *testing.T) {
	for text, want := range map[string]string{
		"\nagent.model = 'gpt'":                                "does not name a model",
		"\nagent.model = 'ollama/'":                            "does not name a model",
		"\nagent.fast_model = \"ollama/a\\u001b\"":             "does not name a model",
		"\nagent.context_tokens = 5":                           "out of range",
		"[providers.openai]\nbase_url = 'https://u:p@a.test'":  "has credentials",
		"[providers.ollama]\nbase_url = 'a.test'":              "not an http or https URL",
		"[providers.ollama]\nbaseurl = 'https://a.test'":       `nearest valid key is "providers.ollama.base_url"`,
		"[providers.openai]\napi_key = 'x'":                    "cordon auth login",
		"\n[providers.anthropic]\nbase_url = 'https://a.test'": "its address is fixed",
		"\n[providers.olama]":                                  "[providers.ollama]",
	} {
		newSite(t).user(text).refused("config.toml:2: ", want)
	}
	equal(t, "address", newSite(t).user("providers.openai.base_url = 'HTTPS://A.test:443/v1/'").load().Providers.OpenAI, "https://a.test/v1")
}
