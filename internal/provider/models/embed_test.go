package models_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cordon/internal/provider"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
)

func (s *site) embed(model string, hurry bool, texts ...string) ([][]float32, error) {
	e, err := s.providers().OpenEmbedder(s.t.Context(), model)
	if err != nil {
		return nil, err
	}
	return e.Embed(s.t.Context(), texts, hurry)
}

func eachEmbedder(t *testing.T, test func(t *testing.T, model string)) {
	for _, name := range []string{policy.OpenAI, policy.Ollama} {
		t.Run(name, func(t *testing.T) { test(t, name+"/scripted") })
	}
}

// vectors is an answer in the forms of both providers.
func vectors(each ...string) reply {
	items := make([]string, len(each))
	for i, vector := range each {
		items[i] = fmt.Sprintf(`{"index":%d,"embedding":%s}`, i, vector)
	}
	return reply{Embedding: true, Raw: fmt.Sprintf(`{"embeddings":[%s],"data":[%s]}`, strings.Join(each, ","), strings.Join(items, ","))}
}

func TestEmbeddingsHaveLengthOne(t *testing.T) {
	eachEmbedder(t, func(t *testing.T, model string) {
		s := newSite(t, vectors("[3,4]", "[0,-1e300]"))
		got, err := s.embed(model, false, "one", "两 \"quoted\"")
		equal(t, "vectors", []any{got, err}, "[[[0.6 0.8] [0 -1]] <nil>]")
		equal(t, "texts", s.Embedded(), `[one 两 "quoted"]`)
		last := s.All()[len(s.All())-1]
		mentions(t, last.Body, `"model":"scripted"`)
		equal(t, "has the key", strings.Contains(fmt.Sprint(last.Header), testKey), model == "openai/scripted")
	})
}

func TestOpenAIOrdersEmbeddingsByIndex(t *testing.T) {
	answer := func(first, second int) reply {
		return reply{Embedding: true, Raw: fmt.Sprintf(`{"data":[{"index":%d,"embedding":[0,1]},{"index":%d,"embedding":[1,0]}]}`, first, second)}
	}
	got, err := newSite(t, answer(1, 0)).embed("openai/scripted", false, "a", "b")
	equal(t, "vectors", []any{got, err}, "[[[1 0] [0 1]] <nil>]")
	for _, wrong := range []reply{answer(0, 0), answer(0, 2), answer(-1, 1)} {
		_, err := newSite(t, wrong).embed("openai/scripted", false, "a", "b")
		equal(t, wrong.Raw+" is refused", errors.Is(err, provider.ErrBadVectors), true)
	}
}

func TestUnusableEmbeddings(t *testing.T) {
	eachEmbedder(t, func(t *testing.T, model string) {
		s := newSite(t)
		e, err := s.providers().OpenEmbedder(t.Context(), model)
		fixture.Must(t, err)
		for _, c := range []struct {
			reply reply
			want  string
		}{
			{vectors("[1]"), "1 vectors for 2 texts"},
			{vectors("[1]", "[1]", "[1]"), "3 vectors for 2 texts"},
			{reply{Embedding: true, Raw: "OK"}, "0 vectors for 2 texts"},
			{vectors("[1,0]", "[1]"), "both 2 and 1"},
			{vectors("[1,0]", "[0,0]"), "all zeros"},
			{vectors("[]", "[]"), "empty"},
			{vectors("[1,0]", "[1,NaN]"), "not a list of numbers"},
			{vectors("[1,0]", "[1,null]"), "not a list of numbers"},
			{vectors("[1,0]", "[1,1e999]"), "not a list of numbers"},
			{vectors("[1]", `"AACAPw=="`), "not a list of numbers"},
			{vectors("[[1],[1]]", "[[1],[1]]"), "not a list of numbers"},
			{vectors("[1"+strings.Repeat(",1", 20000)+"]", "[1]"), "over 16384"},
		} {
			s.Add(c.reply)
			got, err := e.Embed(t.Context(), []string{"a", "b"}, false)
			mentions(t, err, c.want)
			equal(t, c.want, []any{got, errors.Is(err, provider.ErrBadVectors)}, "[[] true]")
		}
	})
}

func TestEmbeddingRetries(t *testing.T) {
	busy := reply{Embedding: true, Status: 503, Error: "Busy with " + testKey, RetryAfter: "0"}
	eachEmbedder(t, func(t *testing.T, model string) {
		for _, c := range []struct {
			script   []reply
			hurry    bool
			want     error
			requests int
		}{
			{[]reply{busy, busy, busy}, false, nil, 4},
			{[]reply{busy}, true, nil, 2},
			{[]reply{busy, busy}, true, provider.ErrUnavailable, 2},
			{[]reply{{Embedding: true, Status: 429, RetryAfter: "30"}}, true, provider.ErrUnavailable, 1},
			{[]reply{{Embedding: true, Status: 400, Error: "maximum context length"}}, false, provider.ErrInputRefused, 1},
			{[]reply{{Embedding: true, Status: 500, Error: "input is too large to process"}}, false, provider.ErrInputRefused, 1},
		} {
			s := newSite(t, c.script...)
			_, err := s.embed(model, c.hurry, "a")
			if !errors.Is(err, c.want) || len(s.Embedded()) != c.requests {
				t.Errorf("%+v: %v after %d requests", c, err, len(s.Embedded()))
			}
			lacks(t, err, testKey, "conversation")
		}
	})
}

func TestEmbeddingsObeyTheNetworkMode(t *testing.T) {
	for _, model := range []string{"openai/text-embedding-3-small", "ollama/relayed", "ollama/any:cloud"} {
		s := newSite(t)
		s.managed = "network.mode = 'local-only'"
		_, err := s.embed(model, false, "private")
		equal(t, model, []any{errors.Is(err, policy.ErrNetworkRefused), s.Embedded()}, "[true []]")
	}
	s := newSite(t)
	_, err := s.embed("ollama/relayed", false, "public")
	fixture.Must(t, err)
	mentions(t, s.notices, "cloud model")
}

func TestEmbeddingsAreDumped(t *testing.T) {
	s := newSite(t)
	t.Setenv("CORDON_PROVIDER_DUMP", "1")
	_, err := s.embed("openai/scripted", false, "a note")
	fixture.Must(t, err)
	dump, err := os.ReadFile(filepath.Join(s.dir, "home", "provider-dump.jsonl"))
	fixture.Must(t, err)
	mentions(t, string(dump), `"request":{"input":["a note"]}`)
	lacks(t, string(dump), "error")
}
