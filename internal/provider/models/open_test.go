package models_test

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cordon/internal/provider/models"
	"cordon/internal/provider/providertest"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
)

func TestLocalOnlyRefusesHostedModels(t *testing.T) {
	for _, model := range []string{"anthropic/scripted", "openai/scripted"} {
		s := newSite(t, reply{Text: "Leaked"})
		s.managed = "network.mode = 'local-only'"
		got := s.ask(model)
		equal(t, model, []any{errors.Is(got.err, policy.ErrNetworkRefused), s.dialled}, "[true []]")
		mentions(t, got.err, "local-only", "managed.toml")
	}
}

func TestAChangeOfPolicyStopsAnOpenModel(t *testing.T) {
	eachProvider(t, func(t *testing.T, model string) {
		s := newSite(t, reply{Text: "Leaked"})
		m := s.open(model)
		s.write("managed.toml", "network.mode = 'allowlist'")
		got := complete(t.Context(), m, question("Go"))
		equal(t, "outcome", []any{errors.Is(got.err, policy.ErrNetworkRefused), len(got.retries), len(s.Requests())}, "[true 0 0]")
	})
}

func TestCloudModels(t *testing.T) {
	const allowlist = "network.mode = 'allowlist'\nnetwork.allowed_origins = ['http://127.0.0.1:11434']"
	for _, model := range []string{"ollama/big:cloud", "ollama/big:120b-CLOUD", "ollama/relayed", "openai/big:cloud"} {
		for _, managed := range []string{"network.mode = 'local-only'", allowlist} {
			s := newSite(t, reply{Text: "Leaked"})
			s.managed, s.config = managed, "providers.openai.base_url = 'http://127.0.0.1:11434/v1'"
			got := s.ask(model)
			equal(t, model, []any{errors.Is(got.err, policy.ErrNetworkRefused), len(s.Requests())}, "[true 0]")
			mentions(t, got.err, "cloud model")
			fixture.Must(t, s.ask("ollama/word-cloud").err)
		}
	}
	s := newSite(t, reply{Text: "Hi"})
	fixture.Must(t, s.ask("ollama/relayed").err)
	mentions(t, s.notices, "passes the conversation on")
}

func TestTheListStandsInForADescription(t *testing.T) {
	s := newSite(t, reply{Text: "Hi"})
	s.managed = "network.mode = 'local-only'"
	mux := http.NewServeMux()
	mux.Handle("/api/tags", s.Server)
	mux.Handle("/api/chat", s.Server)
	s.handler = mux
	mentions(t, s.ask("ollama/relayed").err, "cloud model")
	mentions(t, s.ask("ollama/unlisted").err, "404")
	fixture.Must(t, s.ask("ollama/scripted").err)
}

func TestNoSilentFallback(t *testing.T) {
	const permitted = "network.allow_hosted_fallback = true\n"
	for _, c := range []struct{ config, managed, unset, want string }{
		{},
		{config: "agent.model = 'ollama/mine'\n" + permitted, want: "ollama/mine"},
		{config: permitted, want: "anthropic/"},
		{config: permitted, unset: "ANTHROPIC_API_KEY", want: "openai/"},
		{config: permitted + "providers.openai.base_url = 'https://llm.example.test'", unset: "ANTHROPIC_API_KEY"},
		{config: permitted, managed: "network.allow_hosted_fallback = false"},
		{config: permitted, managed: "network.mode = 'local-only'"},
		{config: permitted, managed: "network.mode = 'allowlist'\nnetwork.allowed_origins = ['https://api.openai.com']", want: "openai/"},
	} {
		s := newSite(t)
		if s.config, s.managed = c.config, c.managed; c.unset != "" {
			t.Setenv(c.unset, "")
		}
		name, err := s.providers().Choose()
		if !strings.HasPrefix(name, c.want) || (err == nil) != (c.want != "") || len(s.dialled) > 0 || (len(s.notices) > 0) != strings.HasSuffix(c.want, "/") {
			t.Errorf("%+v gives %q, %v, with the notices %q", c, name, err, s.notices)
		} else if err != nil {
			mentions(t, err, "--model PROVIDER/NAME")
		}
	}
}

func TestAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "http://127.0.0.1:11434",
		"0.0.0.0":                 "http://127.0.0.1:11434",
		":8080":                   "http://127.0.0.1:8080",
		"[::]:8080":               "http://127.0.0.1:8080",
		"::1":                     "http://[::1]:11434",
		` "localhost" `:           "http://localhost:11434",
		"https://a.test/ollama/":  "https://a.test/ollama",
		"http://0.0.0.0:11434":    "http://127.0.0.1:11434",
		"http://[::1]":            "http://[::1]",
		"ftp://a.test":            "",
		"https://u:secret@a.test": "",
		"u:secret@a.test":         "",
	} {
		p := newSite(t).providers()
		t.Setenv("OLLAMA_HOST", text)
		e, err := p.Endpoint("ollama")
		if equal(t, text, e.URL, want); want == "" {
			mentions(t, err, "OLLAMA_HOST")
			lacks(t, err, "secret")
		}
	}
	s := newSite(t)
	s.managed = "providers.openai.base_url = 'https://llm.example.test/v1'"
	t.Setenv("OPENAI_BASE_URL", "https://other.example.test/v1")
	e, err := s.providers().Endpoint("openai")
	equal(t, "managed address", []any{e.URL, e.NeedsKey(), err}, "[https://llm.example.test/v1 false <nil>]")
}

func FuzzOllamaAddressKeepsANormalOne(f *testing.F) {
	for _, seed := range []string{"0.0.0.0", "[::1]:9/x", "https://A.test:443/", "a:b:c", "http://[::]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if once, err := policy.ServiceURL(models.OllamaAddress(text)); err == nil && !strings.ContainsAny(once, `'"`) {
			twice, err := policy.ServiceURL(models.OllamaAddress(once))
			equal(t, text, []any{twice, err}, []any{once, nil})
		}
	})
}

func TestTheSDKsOwnVariablesAreIgnored(t *testing.T) {
	for _, name := range []string{"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_PROFILE", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"} {
		t.Setenv(name, "ambient")
	}
	t.Setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:9")
	t.Setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Extra: ambient")
	t.Setenv("OPENAI_CUSTOM_HEADERS", "X-Extra: ambient")
	eachProvider(t, func(t *testing.T, model string) {
		s := newSite(t, reply{Text: "Hi"})
		s.Key = testKey
		fixture.Must(t, s.ask(model).err)
		lacks(t, []any{s.All(), s.dialled}, "ambient", ":9]")
		if model == "ollama/scripted" {
			lacks(t, s.All(), testKey)
		}
	})
}

func TestOnlyHostedProvidersNeedAKey(t *testing.T) {
	s := newSite(t, reply{Text: "Hi"})
	t.Setenv("ANTHROPIC_API_KEY", "")
	t.Setenv("OPENAI_API_KEY", " \n")
	mentions(t, s.ask("anthropic/scripted").err, "cordon auth login anthropic", "ANTHROPIC_API_KEY")
	mentions(t, s.ask("openai/scripted").err, "cordon auth login openai", "OPENAI_API_KEY")
	equal(t, "dialled", s.dialled, "[]")
	t.Setenv("OPENAI_BASE_URL", "http://localhost:8080/v1")
	fixture.Must(t, s.ask("openai/scripted").err)
	equal(t, "header", s.Requests()[0].Header["Authorization"], "[]")
}

func TestAPrivateAuthority(t *testing.T) {
	for _, model := range []string{"anthropic/scripted", "openai/scripted"} {
		s := newSite(t)
		s.trusted = false
		got := s.ask(model)
		equal(t, "retries", len(got.retries), 0)
		mentions(t, got.err, "unknown authority", "network.ca_bundle")
	}
}

func TestContextSize(t *testing.T) {
	const compatible = "providers.openai.base_url = 'https://llm.example.test/v1'\n"
	for _, c := range []struct {
		model, config string
		want          int
	}{
		{"anthropic/scripted", "", 131072},
		{"anthropic/scripted", "agent.context_tokens = 50000", 50000},
		{"anthropic/scripted", "agent.context_tokens = 500000", 131072},
		{"anthropic/missing", "", 0},
		{"openai/scripted", "", 0},
		{"openai/scripted", compatible, 131072},
		{"openai/other", compatible + "agent.context_tokens = 50000", 50000},
		{"ollama/scripted", "", 32768},
		{"ollama/scripted", "agent.context_tokens = 500000", 131072},
		{"ollama/small", "", 4096},
	} {
		s := newSite(t)
		s.config, s.Models = c.config, append(s.Models, providertest.Model{Name: "small", ContextTokens: 4096})
		equal(t, c.model+" with "+c.config, s.open(c.model).ContextTokens, c.want)
	}
	s := newSite(t, reply{Text: "Hi"})
	fixture.Must(t, s.ask("ollama/scripted").err)
	mentions(t, s.Requests()[0].Body, `"num_ctx":32768`, `"truncate":false`, `"shift":false`)
}

func TestKeysStayOutOfErrorsAndTheDump(t *testing.T) {
	eachProvider(t, func(t *testing.T, model string) {
		s := newSite(t,
			reply{Status: 500, Error: "Bad header " + testKey, RetryAfter: "0"}, reply{Text: "An answer with " + testKey},
			reply{Status: 400, Error: strings.Repeat("x", 490) + testKey}, reply{Status: 401, Error: "Incorrect key sk-test-***cdef"})
		t.Setenv("CORDON_PROVIDER_DUMP", "1")
		m := s.open(model)
		got := complete(t.Context(), m, question("A prompt with "+testKey))
		fixture.Must(t, got.err)
		mentions(t, got.retries, "Bad header [key]")
		lacks(t, []any{complete(t.Context(), m, question("Go")).err, complete(t.Context(), m, question("Go")).err}, "sk-test")
		equal(t, "secrets", s.providers().Secrets(), []string{testKey})

		path := filepath.Join(s.dir, "home", "provider-dump.jsonl")
		dump, err := os.ReadFile(path)
		fixture.Must(t, err)
		info, err := os.Stat(path)
		equal(t, "dump", []any{strings.Count(string(dump), "\n"), info.Mode(), err}, "[4 -rw------- <nil>]")
		mentions(t, string(dump), `"version":1`, "A prompt with [key]", "An answer with [key]", "Bad header [key]")
		lacks(t, strings.ToLower(string(dump)), "sk-test", "authorization", "x-api-key")
		mentions(t, s.notices, path)

		fixture.Must(t, os.Chmod(path, 0o640))
		mentions(t, s.ask(model).err, "only you can read")
		fixture.Must(t, errors.Join(os.Remove(path), os.Symlink(s.write("elsewhere", ""), path)))
		mentions(t, s.ask(model).err, "open the dump")
	})
}

func TestNoDumpUnasked(t *testing.T) {
	s := newSite(t, reply{Text: "Hi"})
	fixture.Must(t, s.ask("ollama/scripted").err)
	_, err := os.Stat(filepath.Join(s.dir, "home"))
	equal(t, "absence of the home", errors.Is(err, os.ErrNotExist), true)
}

func TestAKeyGoesOnlyWhereItIsMeantFor(t *testing.T) {
	const issued, other = "sk-proj-abc" + "T3Blbk" + "FJabc", "key-for-a-gateway"
	const local, gateway, openAI = "http://127.0.0.1:8080/v1", "https://llm.example.test/v1", "https://api.openai.com/v1"
	for _, c := range []struct {
		key, variable, configured string
		sent                      bool
	}{
		{issued, "", openAI, true},
		{issued, "", local, false},
		{issued, "", gateway, false},
		{issued, gateway, gateway, true},
		{other, "", gateway, true},
		{other, "https://LLM.example.test:443/", gateway, true},
		{other, gateway, local, false},
		{other, gateway, openAI, false},
		{other, "malformed", local, false},
	} {
		s := newSite(t, reply{Text: "Hi"})
		s.Key, s.config = c.key, "providers.openai.base_url = '"+c.configured+"'"
		t.Setenv("OPENAI_API_KEY", c.key)
		t.Setenv("OPENAI_BASE_URL", c.variable)
		if err := s.ask("openai/scripted").err; (err == nil) != c.sent {
			t.Errorf("%+v gives %v", c, err)
		} else if !c.sent {
			lacks(t, s.All(), c.key)
			mentions(t, err, "cordon auth login openai", "OPENAI_BASE_URL")
		}
	}
}
