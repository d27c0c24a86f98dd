// Package ollama speaks Ollama's own API, which unlike its imitation of OpenAI's can set the context size.
package ollama

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"cordon/internal/egress"
	"cordon/internal/provider/exchange"
)

// Where Ollama listens unless it is told otherwise.
const (
	Port    = "11434"
	BaseURL = "http://127.0.0.1:" + Port
)

// usualContext holds an agent's tools and some work, in the memory of an ordinary machine.
const usualContext = 32768

// Client talks to one server.
type Client struct {
	API     egress.API
	BaseURL string
}

// Model is what a request needs to know of a model.
type Model struct {
	Name          string
	ContextTokens int64 // the window to ask for
	Cloud         bool
}

// CloudName reports whether a name's tag is that of a model which runs on Ollama's servers.
func CloudName(name string) bool {
	name, _, _ = strings.Cut(strings.ToLower(name), "@")
	return strings.HasSuffix(name, ":cloud") || strings.Contains(name, ":") && strings.HasSuffix(name, "-cloud")
}

type remote struct {
	Host  string `json:"remote_host"`
	Model string `json:"remote_model"`
}

func (r remote) cloud() bool { return r != remote{} }

// fetch posts the question, or with none gets the path.
func (c Client) fetch(ctx context.Context, path string, question []byte, answer any) error {
	ctx, cancel := exchange.Metadata(ctx)
	defer cancel()
	body, err := c.API.Send(ctx, c.BaseURL+path, question)
	if err != nil {
		return err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, answer)
}

var errNotOllama = errors.New("it is not an Ollama server")

// Version returns the server's version.
func (c Client) Version(ctx context.Context) (string, error) {
	var answer struct{ Version string }
	if err := c.fetch(ctx, "/api/version", nil, &answer); err != nil {
		return "", err
	} else if answer.Version == "" {
		return "", errNotOllama
	}
	return answer.Version, nil
}

// List returns the models that the server has.
func (c Client) List(ctx context.Context) (all []exchange.Listing, err error) {
	var answer struct {
		Models []struct {
			Name string
			remote
		}
	}
	if err := c.fetch(ctx, "/api/tags", nil, &answer); err != nil {
		return nil, err
	}
	for _, m := range answer.Models {
		all = append(all, exchange.Listing{Name: m.Name, Cloud: m.cloud() || CloudName(m.Name)})
	}
	return all, nil
}

// Describe asks about a model. Its window is the wanted one, else its Modelfile's, else a usual one, within what it was trained for.
func (c Client) Describe(ctx context.Context, name string, wanted int64) (Model, error) {
	var answer struct {
		Parameters string
		Info       map[string]any `json:"model_info"`
		remote
	}
	question, _ := json.Marshal(map[string]string{"model": name})
	err := c.fetch(ctx, "/api/show", question, &answer)
	if _, answered := errors.AsType[*egress.APIError](err); answered {
		// A proxy in front of Ollama may offer only the list, which tells a cloud model too.
		all, _ := c.List(ctx)
		if i := slices.IndexFunc(all, func(l exchange.Listing) bool { return l.Name == name || l.Name == name+":latest" }); i >= 0 {
			return Model{Name: name, ContextTokens: cmp.Or(wanted, usualContext), Cloud: all[i].Cloud}, nil
		}
	}
	if err != nil {
		return Model{}, err
	}
	for line := range strings.Lines(answer.Parameters) {
		if words := strings.Fields(line); wanted == 0 && len(words) == 2 && words[0] == "num_ctx" {
			size, _ := strconv.ParseFloat(words[1], 64) // a large one has an exponent
			wanted = max(int64(size), 0)
		}
	}
	m := Model{Name: name, ContextTokens: cmp.Or(wanted, usualContext), Cloud: answer.cloud() || CloudName(name)}
	family, _ := answer.Info["general.architecture"].(string)
	if most, _ := answer.Info[family+".context_length"].(float64); most >= 1 && most < float64(m.ContextTokens) {
		m.ContextTokens = int64(most)
	}
	return m, nil
}
