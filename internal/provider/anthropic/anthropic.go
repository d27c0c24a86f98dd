// Package anthropic speaks Anthropic's Messages API.
package anthropic

import (
	"cmp"
	"context"
	"errors"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"cordon/internal/egress"
	"cordon/internal/provider"
	"cordon/internal/provider/exchange"
)

// Origin is the only address that this client contacts.
const Origin = "https://api.anthropic.com"

const (
	usualOutput = 32000 // tokens; the API demands a limit
	safeOutput  = 8192  // for a model whose own limit is unknown
	pageSize    = 1000  // the most that the API lists at once
)

// Client talks to Anthropic.
type Client struct {
	Transport *egress.Transport
	Key       string
}

// Model is what a request needs to know of a model. A size is 0 if it is unknown.
type Model struct {
	Name                        string
	ContextTokens, OutputTokens int64
}

// options are all that the SDK's services get: its own client would add more from the environment.
func (c Client) options(events bool) []option.RequestOption {
	return []option.RequestOption{
		option.WithBaseURL(Origin + "/"), option.WithAPIKey(c.Key), option.WithMaxRetries(0), option.WithoutOpenTelemetry(),
		option.WithHTTPClient(egress.API{Client: c.Transport.Service(Origin), Events: events}),
	}
}

// List returns the models that the key may use, newest first.
func (c Client) List(ctx context.Context) (all []exchange.Listing, err error) {
	ctx, cancel := exchange.Metadata(ctx)
	defer cancel()
	service := sdk.NewModelService(c.options(false)...)
	page, err := service.List(ctx, sdk.ModelListParams{Limit: sdk.Int(pageSize)})
	if err != nil {
		return nil, err
	}
	for _, m := range page.Data {
		all = append(all, exchange.Listing{Name: m.ID, ContextTokens: m.MaxInputTokens})
	}
	return all, nil
}

// Describe asks for a model's sizes. With an error, the Model is still usable.
func (c Client) Describe(ctx context.Context, name string) (Model, error) {
	ctx, cancel := exchange.Metadata(ctx)
	defer cancel()
	service := sdk.NewModelService(c.options(false)...)
	info, err := service.Get(ctx, name, sdk.ModelGetParams{})
	if err != nil {
		return Model{Name: name}, err
	}
	return Model{Name: name, ContextTokens: info.MaxInputTokens, OutputTokens: info.MaxTokens}, nil
}

// Attempt asks a model once.
func (c Client) Attempt(ctx context.Context, m Model, req provider.Request, d *exchange.Draft) error {
	limit := min(cmp.Or(int64(req.MaxOutputTokens), usualOutput), cmp.Or(m.OutputTokens, safeOutput))
	err := c.stream(ctx, encode(m.Name, limit, req, true), d)
	// A signature can be bound to the model and to the history, which a resumed or compacted conversation changes.
	if refusal, ok := errors.AsType[*egress.APIError](err); ok && refusal.Status == 400 && strings.Contains(string(refusal.Body), "thinking") {
		err = c.stream(ctx, encode(m.Name, limit, req, false), d)
	}
	return err
}

func (c Client) stream(ctx context.Context, params sdk.MessageNewParams, d *exchange.Draft) error {
	d.Request = params
	service := sdk.NewMessageService(c.options(true)...)
	stream := service.NewStreaming(ctx, params)
	defer stream.Close()
	r := reader{Draft: d, blocks: map[int64]*block{}}
	for d.Stop == "" && !d.Full() && stream.Next() {
		if err := r.take(stream.Current()); err != nil {
			return err
		}
	}
	if event, ok := errors.AsType[*sdk.Error](stream.Err()); ok {
		return exchange.EventError(event.RawJSON())
	}
	return stream.Err()
}
