package policy

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

const (
	keyModel         = "agent.model"
	keyFastModel     = "agent.fast_model"
	keyAgentMode     = "agent.mode"
	keyMaxTurns      = "agent.max_turns"
	keyMaxTokens     = "agent.max_tokens"
	keyContextTokens = "agent.context_tokens"
	keyOpenAIURL     = "providers.openai.base_url"
	keyOllamaURL     = "providers.ollama.base_url"
	keySearchURL     = "web.search_url"

	defaultAgentMode       = "suggest"
	defaultMaxTurns  int64 = 200
	defaultMaxTokens int64 = 20_000_000
	maxModelName           = 256
)

// The providers that a model's name can start with.
const (
	Anthropic = "anthropic"
	OpenAI    = "openai"
	Ollama    = "ollama"
)

// agentModes runs from the strictest to the loosest.
var agentModes = []string{"plan", "suggest", "auto-edit", "full-auto"}

// Agent bounds a run of the built-in agent.
type Agent struct {
	Model, FastModel string // PROVIDER/NAME, or ""
	Mode             string // one of AllowedModes; "" if those are all looser than the one wanted
	MaxTurns         int64  // requests to the model
	MaxTokens        int64  // input and output of the whole run
	ContextTokens    int64  // 0 leaves it to the provider and the model
}

// Providers holds the configured addresses, in the form of Registries. "" leaves one to the environment or the default.
type Providers struct {
	OpenAI, Ollama string
}

// Web configures the agent's tools for the web.
type Web struct {
	SearchURL string // in the form of Registries, or ""
}

// SplitModel checks a model's name, and returns its parts. NAME may have slashes of its own.
func SplitModel(model string) (provider, name string, err error) {
	provider, name, _ = strings.Cut(model, "/")
	odd := func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }
	if !slices.Contains([]string{Anthropic, OpenAI, Ollama}, provider) || name == "" || len(name) > maxModelName || strings.ContainsFunc(name, odd) {
		return "", "", fmt.Errorf("%s does not name a model; write anthropic/NAME, openai/NAME or ollama/NAME, as `cordon models` lists them", quote(model))
	}
	return provider, name, nil
}

func readModel(raw any) (any, error) {
	s, ok := raw.(string)
	if !ok {
		return nil, wrongType(raw, `"PROVIDER/NAME" in quotes`)
	}
	_, _, err := SplitModel(s)
	return s, err
}

func readChosenMode(raw any) (any, error) { return oneOf(raw, agentModes...) }
func readMaxTurns(raw any) (any, error)   { return integer(raw, 1, 1_000_000, "turns") }
func readMaxTokens(raw any) (any, error)  { return integer(raw, 1, 1_000_000_000_000, "tokens") }

func readContextTokens(raw any) (any, error) {
	if raw == int64(0) {
		return raw, nil
	}
	return integer(raw, 1024, 100_000_000, "tokens")
}

// ServiceURL checks the address of a provider or a search service, and returns it in the form of Registries.
func ServiceURL(s string) (string, error) {
	return readAddress(s, "the address", `write it alone, such as "https://llm.example.com/v1" or "http://127.0.0.1:11434"`)
}

func readBaseURL(raw any) (any, error) {
	s, ok := raw.(string)
	if !ok {
		return nil, wrongType(raw, "an http or https address in quotes")
	}
	return ServiceURL(s)
}

func readSearchURL(raw any) (any, error) {
	if raw == "" {
		return raw, nil
	}
	return readBaseURL(raw)
}

func looserMode(a, b string) bool   { return slices.Index(agentModes, a) > slices.Index(agentModes, b) }
func looserContext(a, b int64) bool { return b != 0 && (a == 0 || a > b) }

// agent merges the keys of the agent and of what it contacts.
func (m *merger) agent(project []*layer) {
	p := m.policy
	p.Agent = Agent{
		Model:         m.model(keyModel, project),
		FastModel:     m.model(keyFastModel, project),
		Mode:          m.agentMode(),
		MaxTurns:      bounded(m, keyMaxTurns, defaultMaxTurns, looserLimit),
		MaxTokens:     bounded(m, keyMaxTokens, defaultMaxTokens, looserLimit),
		ContextTokens: bounded(m, keyContextTokens, 0, looserContext),
	}
	p.Providers = Providers{OpenAI: m.only(keyOpenAIURL, ""), Ollama: m.only(keyOllamaURL, "")}
	p.Web.SearchURL = m.only(keySearchURL, "")
}

// model lets the project's last choice stand in for the user's.
func (m *merger) model(key string, project []*layer) string {
	user := m.user
	defer func() { m.user = user }()
	for _, l := range project {
		if l.values[key] != nil {
			m.user = l
		}
	}
	return m.only(key, "")
}

// allowedModes leaves out those above a managed agent.mode, so that one list bounds every choice.
func (m *merger) allowedModes() []string {
	modes, from, note := m.intersect(keyModes, agentModes[:], listed)
	if ceiling, by := strictest(m, keyAgentMode, looserMode); by != nil {
		kept := slices.DeleteFunc(slices.Clone(modes), func(mode string) bool { return looserMode(mode, ceiling) })
		if len(kept) < len(modes) {
			modes, from, note = kept, by, lowered(modes, by)
		}
	}
	m.record(keyModes, modes, from, note)
	return modes
}

// agentMode lowers a mode that is not allowed to the nearest one that is. It never raises one.
func (m *merger) agentMode() string {
	wanted, allowed := bounded(m, keyAgentMode, defaultAgentMode, looserMode), m.policy.AllowedModes
	if slices.Contains(allowed, wanted) {
		return wanted
	}
	if m.flags.values[keyAgentMode] != nil {
		fix := "add it to allowed_modes in your config.toml (see `cordon paths`)"
		if by := m.excluding(keyModes, wanted, listed); by != nil {
			fix = "ask your administrator to change " + by.file
		}
		m.fail("--mode %s is not allowed: allowed_modes is %v; choose one of those, or %s", wanted, allowed, fix)
	}
	mode := ""
	for _, candidate := range allowed {
		if looserMode(wanted, candidate) && looserMode(candidate, mode) {
			mode = candidate
		}
	}
	s := &m.policy.settings[len(m.policy.settings)-1]
	s.Value, s.Note = mode, fmt.Sprintf("lowered from %s by %s", wanted, keyModes)
	return mode
}
