package models

import (
	"context"
	"fmt"
	"slices"

	"cordon/internal/provider"
	"cordon/internal/provider/exchange"
	"cordon/internal/provider/keys"
	"cordon/internal/provider/ollama"
	"cordon/policy"
)

// Model is an open model.
type Model struct {
	provider.Model
	Name          string // PROVIDER/NAME
	Endpoint      Endpoint
	ContextTokens int64 // its window, within agent.context_tokens; 0 if neither says
}

// Open returns the model PROVIDER/NAME. It may ask the server about the model, but sends no conversation.
func (p *Providers) Open(ctx context.Context, fullName string) (*Model, error) {
	c, name, err := p.reach(ctx, fullName)
	if err != nil {
		return nil, err
	}
	m := &exchange.Model{Service: c.service}
	wanted := p.policy.Agent.ContextTokens
	var size int64
	switch c.Provider {
	case policy.Anthropic:
		about, _ := c.anthropic().Describe(ctx, name) // a lasting fault shows in the first turn, which is retried
		size = about.ContextTokens
		m.Attempt = func(ctx context.Context, req provider.Request, d *exchange.Draft) error {
			return c.anthropic().Attempt(ctx, about, req, d)
		}
	case policy.OpenAI:
		if !c.own && wanted == 0 {
			all, _ := c.openai().List(ctx) // not every compatible server has a list
			if i := slices.IndexFunc(all, func(l exchange.Listing) bool { return l.Name == name }); i >= 0 {
				size = all[i].ContextTokens
			}
		}
		m.Attempt = func(ctx context.Context, req provider.Request, d *exchange.Draft) error {
			return c.openai().Attempt(ctx, name, req, d)
		}
	case policy.Ollama:
		about, err := p.describe(ctx, c, name)
		if err != nil {
			return nil, err
		} else if about.Cloud {
			p.notify(fullName + " is a cloud model: Ollama passes the conversation on to another server")
		}
		size = about.ContextTokens
		m.Attempt = func(ctx context.Context, req provider.Request, d *exchange.Draft) error {
			return c.ollama().Attempt(ctx, about, req, d)
		}
	}
	if size <= 0 || wanted > 0 && wanted < size {
		size = wanted
	}
	if m.Dump, err = p.dump.of(fullName, c.Origin); err != nil {
		return nil, err
	}
	return &Model{Model: m, Name: fullName, Endpoint: c.Endpoint, ContextTokens: size}, ctx.Err()
}

// reach connects to the provider of PROVIDER/NAME, and returns NAME.
func (p *Providers) reach(ctx context.Context, fullName string) (c connection, name string, err error) {
	from, name, err := policy.SplitModel(fullName)
	if err != nil {
		return c, "", err
	}
	if c, err = p.connect(ctx, from); err != nil {
		return c, "", fmt.Errorf("use %s: %w", fullName, err)
	}
	// Ollama serves the same models through its imitation of OpenAI's API.
	if p.restricted() && !c.own && ollama.CloudName(name) {
		return c, "", p.refuseCloud(fullName)
	}
	return c, name, nil
}

// describe asks Ollama about a model, and refuses one that the network mode forbids.
func (p *Providers) describe(ctx context.Context, c connection, name string) (ollama.Model, error) {
	fullName := c.Provider + "/" + name
	about, err := c.ollama().Describe(ctx, name, p.policy.Agent.ContextTokens)
	if err != nil {
		return about, fmt.Errorf("use %s: %w", fullName, c.service.Explain(err))
	} else if about.Cloud && p.restricted() {
		return about, p.refuseCloud(fullName)
	}
	return about, nil
}

func (p *Providers) restricted() bool {
	return p.policy.Network.LocalOnly || p.policy.Network.Allowlist
}

func (p *Providers) refuseCloud(name string) error {
	return fmt.Errorf("%w: %s is a cloud model, which Ollama would pass on to another server, and network.mode is %s; choose one that runs on the server itself",
		policy.ErrNetworkRefused, name, p.policy.Network.Mode)
}

// Listing is a model that a provider offers.
type Listing struct {
	Name          string `json:"name"` // PROVIDER/NAME
	ContextTokens int64  `json:"context_tokens,omitempty"`
	Cloud         bool   `json:"cloud,omitempty"`   // Ollama passes it on to another server
	Refused       bool   `json:"refused,omitempty"` // which the network mode forbids
}

// List asks a provider for its models.
func (p *Providers) List(ctx context.Context, from string) ([]Listing, error) {
	c, err := p.connect(ctx, from)
	if err != nil {
		return nil, err
	}
	return p.list(ctx, c)
}

// Try asks whether an endpoint accepts a key. If it does not, the error matches exchange.ErrKeyRefused.
func (p *Providers) Try(ctx context.Context, e Endpoint, key string) error {
	p.Keys.Remember(key)
	c := p.connectWith(e, keys.Key{Value: key})
	c.service.KeyFix = "check the key, and that it is one for this address"
	_, err := p.list(ctx, c)
	return err
}

func (p *Providers) list(ctx context.Context, c connection) ([]Listing, error) {
	list := c.ollama().List
	switch c.Provider {
	case policy.Anthropic:
		list = c.anthropic().List
	case policy.OpenAI:
		list = c.openai().List
	}
	found, err := list(ctx)
	all := make([]Listing, len(found))
	for i, l := range found {
		cloud := l.Cloud || ollama.CloudName(l.Name)
		all[i] = Listing{Name: c.Provider + "/" + l.Name, ContextTokens: l.ContextTokens, Cloud: cloud, Refused: cloud && p.restricted()}
	}
	return all, c.service.Explain(err)
}
