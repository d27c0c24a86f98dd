package models

import (
	"context"
	"fmt"

	"github.com/tidwall/gjson"

	"cordon/internal/provider/exchange"
	"cordon/policy"
)

// OpenEmbedder returns the embedding model PROVIDER/NAME, under the rules of Open. It sends no text.
func (p *Providers) OpenEmbedder(ctx context.Context, fullName string) (*exchange.Embedder, error) {
	c, name, err := p.reach(ctx, fullName)
	if err != nil {
		return nil, err
	}
	embed := c.openai().Embed
	switch c.Provider {
	case policy.Anthropic:
		return nil, fmt.Errorf("use %s: anthropic serves no embeddings; name a model of ollama or openai", fullName)
	case policy.Ollama:
		if about, err := p.describe(ctx, c, name); err != nil {
			return nil, err
		} else if about.Cloud {
			p.notify(fullName + " is a cloud model: Ollama passes notes and queries on to another server")
		}
		embed = c.ollama().Embed
	}
	e := &exchange.Embedder{Service: c.service, Attempt: func(ctx context.Context, texts []string) ([]gjson.Result, error) {
		return embed(ctx, name, texts)
	}}
	if e.Dump, err = p.dump.of(fullName, c.Origin); err != nil {
		return nil, err
	}
	return e, nil
}
