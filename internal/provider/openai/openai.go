// Package openai speaks Chat Completions, to OpenAI and to the servers that imitate it.
package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/tidwall/gjson"

	"cordon/internal/egress"
	"cordon/internal/provider"
	"cordon/internal/provider/exchange"
)

// BaseURL is OpenAI's own address.
const BaseURL = "https://api.openai.com/v1"

// Client talks to one server.
type Client struct {
	Transport *egress.Transport
	BaseURL   string
	Key       string // "" sends none
}

// options are all that the SDK's services get: its own client would add more from the environment.
func (c Client) options(events bool) []option.RequestOption {
	options := []option.RequestOption{
		option.WithBaseURL(c.BaseURL + "/"), option.WithMaxRetries(0),
		option.WithHTTPClient(egress.API{Client: c.Transport.Service(c.BaseURL), Events: events}),
	}
	if c.Key != "" {
		options = append(options, option.WithAPIKey(c.Key))
	}
	return options
}

// List returns the server's models.
func (c Client) List(ctx context.Context) (all []exchange.Listing, err error) {
	ctx, cancel := exchange.Metadata(ctx)
	defer cancel()
	service := sdk.NewModelService(c.options(false)...)
	page, err := service.List(ctx)
	if err != nil {
		return nil, err
	}
	for _, m := range page.Data {
		// OpenAI states no size. These are the fields of vLLM, llama.cpp and two gateways.
		size := gjson.GetMany(m.RawJSON(), "max_model_len", "meta.n_ctx", "context_length", "context_window")
		all = append(all, exchange.Listing{Name: m.ID, ContextTokens: max(0, cmp.Or(size[0].Int(), size[1].Int(), size[2].Int(), size[3].Int()))})
	}
	slices.SortFunc(all, func(a, b exchange.Listing) int { return cmp.Compare(a.Name, b.Name) })
	return all, nil
}

// Attempt asks a model once.
func (c Client) Attempt(ctx context.Context, model string, req provider.Request, d *exchange.Draft) error {
	params, err := c.encode(model, req)
	if err != nil {
		return err
	}
	d.Request = params
	service := sdk.NewChatCompletionService(c.options(true)...)
	// Otherwise the SDK takes "error": null, which some servers put in every chunk, for an error.
	stream := service.NewStreaming(ctx, params).WithEventsMode()
	defer stream.Close()
	r := reader{Draft: d, open: map[int64]*exchange.Call{}, extras: map[int]json.RawMessage{}}
	for !d.Full() && stream.Next() {
		if err := r.read(stream.Current()); err != nil {
			return err
		}
	}
	if r.reasoning.Len() > 0 || len(r.extras) > 0 {
		data, err := json.Marshal(echo{r.reasoning.String(), r.extras})
		if err != nil {
			return err
		}
		d.Opaque = []provider.Opaque{{Provider: c.source(), Data: data}}
	}
	return stream.Err()
}
