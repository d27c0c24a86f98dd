package models

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"cordon/internal/egress"
	"cordon/internal/provider/anthropic"
	"cordon/internal/provider/exchange"
	"cordon/internal/provider/keys"
	"cordon/internal/provider/ollama"
	"cordon/internal/provider/openai"
	"cordon/policy"
)

const (
	openAIAddress = "OPENAI_BASE_URL"
	openAIMark    = "T3BlbkFJ" // is in every key that OpenAI issues
)

// Names lists the providers.
var Names = []string{policy.Anthropic, policy.OpenAI, policy.Ollama}

// Endpoint is where a provider's requests go.
type Endpoint struct {
	keys.Login
	URL    string
	Source string // the file or variable that names it, or "" for the default

	host string
	own  bool // the hosted provider's own origin
}

// Endpoint returns a provider's address: from policy, else from the environment, else the usual one.
func (p *Providers) Endpoint(provider string) (Endpoint, error) {
	var address, variable, usual string
	switch provider {
	case policy.Anthropic:
		usual = anthropic.Origin
	case policy.OpenAI:
		address, variable, usual = p.policy.Providers.OpenAI, openAIAddress, openai.BaseURL
	case policy.Ollama:
		address, variable, usual = p.policy.Providers.Ollama, "OLLAMA_HOST", ollama.BaseURL
	default:
		return Endpoint{}, fmt.Errorf("there is no provider %q; choose from %s", provider, strings.Join(Names, ", "))
	}
	source := p.policy.Setting("providers." + provider + ".base_url").Source
	if text := strings.TrimSpace(os.Getenv(variable)); address == "" && text != "" {
		if address, source = text, variable; provider == policy.Ollama {
			address = OllamaAddress(text)
		}
	} else if address == "" {
		address = usual
	}
	e, err := endpointAt(provider, address)
	if err != nil {
		return e, fmt.Errorf("%s: %w", source, err)
	}
	e.Source, e.own = source, provider != policy.Ollama && strings.HasPrefix(usual+"/", e.Origin+"/")
	return e, nil
}

func endpointAt(provider, address string) (Endpoint, error) {
	address, err := policy.ServiceURL(address)
	if err != nil {
		return Endpoint{}, err
	}
	u, err := url.Parse(address)
	if err != nil {
		return Endpoint{}, err
	}
	return Endpoint{Login: keys.Login{Provider: provider, Origin: u.Scheme + "://" + u.Host}, URL: address, host: u.Hostname()}, nil
}

// OllamaAddress completes what OLLAMA_HOST may hold. That is also where the server listens,
// so it may lack a scheme, a host or a port, or stand for every interface.
func OllamaAddress(text string) string {
	scheme, rest, explicit := strings.Cut(strings.Trim(text, `"'`), "://")
	if !explicit {
		scheme, rest = "http", scheme
	}
	authority, path, _ := strings.Cut(rest, "/")
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		if host, port = strings.Trim(authority, "[]"), ollama.Port; explicit {
			port = ""
		}
	}
	if addr, err := netip.ParseAddr(host); host == "" || err == nil && addr.IsUnspecified() {
		host = "127.0.0.1"
	}
	return scheme + "://" + strings.TrimSuffix(net.JoinHostPort(host, port), ":") + "/" + path
}

// Allows reports whether the network mode leaves an endpoint open. The transport has the last word.
func (p *Providers) Allows(e Endpoint) bool { return p.hosted.CheckMode(e.Origin) == nil }

// HasKey reports whether a key is set or stored for an endpoint, without opening the keyring.
func (p *Providers) HasKey(e Endpoint) bool {
	logins, _ := p.Keys.Logins() // Key reports a damaged list
	return e.Variable() != "" || slices.Contains(logins, e.Login)
}

// Key returns the key for an endpoint, or the zero Key.
func (p *Providers) Key(ctx context.Context, e Endpoint) (keys.Key, error) {
	return p.Keys.Find(ctx, e.Login, e.Variable(), e.own)
}

// Variable returns the key in the provider's variable, unless it is meant for another server.
// Other programs use that variable too, so an address in a file does not make it that server's.
func (e Endpoint) Variable() string {
	key := os.Getenv(policy.KeyVariable(e.Provider))
	if address := strings.TrimSpace(os.Getenv(openAIAddress)); e.Provider == policy.OpenAI && address != "" {
		if named, _ := endpointAt(e.Provider, address); named.Origin != e.Origin {
			return ""
		}
	} else if !e.own && strings.Contains(key, openAIMark) {
		return ""
	}
	return key
}

// GiveKey says how to provide a key.
func (e Endpoint) GiveKey() string {
	login, variable := "run `cordon auth login "+e.Provider+"`", policy.KeyVariable(e.Provider)
	if os.Getenv(variable) != e.Variable() {
		return fmt.Sprintf("%s; %s is meant for another server, and goes to this one only if %s names it", login, variable, openAIAddress)
	}
	return login + ", or set " + variable
}

// Loopback reports whether the endpoint is on this machine.
func (e Endpoint) Loopback() bool { return egress.Loopback(e.host) }

// NeedsKey reports whether an endpoint is of no use without a key.
func (e Endpoint) NeedsKey() bool { return e.own }

// connection is an endpoint, ready for requests.
type connection struct {
	Endpoint
	service   exchange.Service
	transport *egress.Transport
	key       string
}

// connect judges the mode first, so that a forbidden provider is not mistaken for one that lacks a key.
func (p *Providers) connect(ctx context.Context, provider string) (connection, error) {
	e, err := p.Endpoint(provider)
	if err == nil {
		err = p.hosted.CheckMode(e.Origin)
	}
	if err != nil {
		return connection{}, err
	}
	key, err := p.Key(ctx, e)
	if err == nil && key.Value == "" && e.own {
		err = fmt.Errorf("there is no key for %s; %s", e.Origin, e.GiveKey())
	}
	return p.connectWith(e, key), err
}

func (p *Providers) connectWith(e Endpoint, key keys.Key) connection {
	s := exchange.Service{
		Origin: e.Origin, Local: e.Loopback() || egress.PrivateIPv4(e.host), Redact: p.Keys.Redact,
		AddressFix: "check what lies between this machine and the provider",
		KeyFix:     "it wants a key, so " + e.GiveKey(),
		ModelFix:   fmt.Sprintf("`cordon models %s` lists the models", e.Provider),
	}
	if key.Source == keys.Keyring {
		s.KeyFix = fmt.Sprintf("it refuses the stored key, so run `cordon auth login %s` with another", e.Provider)
	} else if key.Source != "" {
		s.KeyFix = "it refuses the key in " + key.Source + ", so replace that"
	}
	switch {
	case e.Provider == policy.Ollama:
		s.AddressFix = "choose another with `cordon servers use URL`"
		s.KeyFix = "Cordon sends Ollama no credentials, so sign in on the server, or reach it as the provider openai"
		s.ModelFix = "fetch it with `ollama pull`, or choose one that `cordon models ollama` lists"
	case !e.own:
		s.AddressFix = "check the address in " + e.Source + ", which usually ends in /v1"
	}
	c := connection{Endpoint: e, service: s, transport: p.hosted, key: key.Value}
	if s.Local || e.Provider == policy.Ollama {
		c.transport = p.local
	}
	return c
}

func (c connection) anthropic() anthropic.Client {
	return anthropic.Client{Transport: c.transport, Key: c.key}
}

func (c connection) openai() openai.Client {
	return openai.Client{Transport: c.transport, BaseURL: c.URL, Key: c.key}
}

func (c connection) ollama() ollama.Client {
	return ollama.Client{API: egress.API{Client: c.transport.Ollama(c.URL)}, BaseURL: c.URL}
}
