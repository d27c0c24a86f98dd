package recall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cordon/internal/provider"
	"cordon/internal/provider/exchange"
	"cordon/internal/provider/models"
	"cordon/internal/shield"
	"cordon/policy"
)

// Even at a token for each byte, these keep a text within OpenAI's 8,192 tokens, and within the 512 of many local servers.
const maxInput, shortInput = 8000, 500

// patience is how long a query or a new note waits for its vector. Tests shorten it.
var patience = 5 * time.Second

var errCredential = errors.New("it holds a credential, so it was not sent to the embedding model")

// embedder is the only way from here to a provider. It connects when it is first needed.
type embedder struct {
	name    string // PROVIDER/NAME, or ""
	config  models.Config
	secrets []string

	providers *models.Providers
	model     *exchange.Embedder
	failed    error // why quickly gave up on the server, so that it waits and warns only once
}

func (e *embedder) open(ctx context.Context) (err error) {
	if e.providers == nil {
		if e.providers, err = models.New(e.config); err != nil {
			return err
		}
	}
	if e.model == nil {
		if e.model, err = e.providers.OpenEmbedder(ctx, e.name); err == nil {
			e.secrets = slices.Concat(e.secrets, e.providers.Secrets()) // which now has the keyring's
		}
	}
	return err
}

func (e *embedder) close() {
	if e.providers != nil {
		e.providers.Close()
	}
}

// secret reports whether a text holds a credential, even where policy lets a note hold one.
func (e *embedder) secret(text string) bool {
	return shield.New(policy.Shield{Mode: "off", BlockCredentials: true}, e.secrets...).Check(text).Withheld
}

func (e *embedder) embed(ctx context.Context, texts []string, hurry bool) ([][]float32, error) {
	if err := e.open(ctx); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(texts, e.secret) { // before the cut, which could leave too little of a key to be recognised
		return nil, errCredential
	}
	inputs, _ := cut(texts, maxInput)
	vectors, err := e.model.Embed(ctx, inputs, hurry)
	// Of several long texts, only one may be too long, and the others should stay whole.
	if inputs, long := cut(texts, shortInput); long == 1 && errors.Is(err, provider.ErrInputRefused) {
		return e.model.Embed(ctx, inputs, hurry)
	}
	return vectors, err
}

// cut returns the start of each text, and how many were longer.
func cut(texts []string, size int) (starts []string, long int) {
	for _, text := range texts {
		if len(text) > size {
			text, long = text[:size], long+1
		}
		starts = append(starts, strings.ToValidUTF8(text, ""))
	}
	return starts, long
}

// check asks whether the model embeds anything.
func (e *embedder) check(ctx context.Context) error {
	_, err := e.embed(ctx, anchors[:1], false)
	return err
}

// quickly embeds for someone who is waiting, and has keywords to fall back on.
func (e *embedder) quickly(ctx context.Context, texts ...string) ([][]float32, error) {
	if e.failed != nil {
		return nil, e.failed
	}
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	vectors, err := e.embed(limited, texts, true)
	switch {
	case err == nil, ctx.Err() != nil, errors.Is(err, errCredential):
	case limited.Err() != nil:
		e.failed = fmt.Errorf("%s did not answer within %v; check its server, or choose a smaller memory.embedding_model", e.name, patience)
		err = e.failed
	default:
		err = fmt.Errorf("embed with memory.embedding_model: %w", err)
	}
	return vectors, err
}
