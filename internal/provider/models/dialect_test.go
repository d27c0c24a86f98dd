package models_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"cordon/internal/provider"
	"cordon/internal/provider/models"
	"cordon/internal/testenv/fixture"
)

// chunks makes a Chat Completions stream of deltas.
func chunks(deltas ...string) string {
	var text strings.Builder
	for _, delta := range deltas {
		fmt.Fprintf(&text, ": keep-alive\r\n\r\ndata:{\"error\":null,\"choices\":[{\"delta\":%s}]}\r\n\r\n", delta)
	}
	return text.String() + "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\ndata: [DONE]\n\n"
}

func toolParts(parts ...string) string {
	for i, part := range parts {
		parts[i] = `{"tool_calls":[` + part + `]}`
	}
	return chunks(parts...)
}

func TestCompatibleServersStreamCallsDifferently(t *testing.T) {
	for name, stream := range map[string]string{
		"interleaved": toolParts(`{"index":0,"id":"1","function":{"name":"a","arguments":"{\"x\""}}`, `{"index":1,"id":"2","function":{"name":"a"}}`,
			`{"index":0,"function":{"arguments":":1}"}}`, `{"index":1,"function":{"arguments":"{\"y\":2}"}}`),
		"one index":       toolParts(`{"index":0,"id":"1","function":{"name":"a","arguments":"{\"x\":1}"}}`, `{"index":0,"id":"2","function":{"name":"a","arguments":"{\"y\":2}"}}`),
		"no index, no id": toolParts(`{"function":{"name":"a","arguments":"{\"x\":1}"}}`, `{"function":{"name":"a","arguments":"{\"y\":2}"}}`),
		"objects":         toolParts(`{"index":0,"function":{"name":"a","arguments":{"x":1}}},{"index":1,"function":{"name":"a","arguments":{"y":2}}}`),
		"repeated names": toolParts(`{"index":0,"id":"1","function":{"name":"a","arguments":"{\"x\""}}`, `{"index":0,"id":"1","function":{"name":"a","arguments":":1}"}}`,
			`{"index":0,"id":"1","function":{"name":"a","arguments":""}}`, `{"index":1,"id":"2","function":{"name":"a","arguments":"{\"y\":2}"}}`),
	} {
		got := newSite(t, reply{Raw: stream}).ask("openai/scripted")
		var calls []string
		for _, c := range got.Message.ToolCalls {
			calls = append(calls, c.Name+c.Arguments)
		}
		equal(t, name, []any{got.err, got.Stop, calls}, `[<nil> tool_calls [a{"x":1} a{"y":2}]]`)
	}
}

func TestOpenAIRefusal(t *testing.T) {
	got := newSite(t, reply{Raw: chunks(`{"refusal":"I cannot."}`)}).ask("openai/scripted")
	equal(t, "reply", []any{got.err, got.Stop, got.Message.Text}, "[<nil> refusal I cannot.]")
}

func TestAServersOwnFieldsGoBackToItAlone(t *testing.T) {
	s := newSite(t, reply{Raw: chunks(`{"reasoning_content":"mused"}`, `{"tool_calls":[{"id":"f.a:0","function":{"name":"a"},"extra_content":{"mark":"sealed"}}]}`)},
		reply{Expect: `mused.*sealed|sealed.*mused`}, reply{Reject: "mused|sealed"}, reply{Reject: "mused|sealed"}, reply{Reject: `mused|sealed|f\.a:0`})
	m := s.open("openai/scripted")
	next := withResults(question("Go"), complete(t.Context(), m, question("Go")).Message)
	fixture.Must(t, complete(t.Context(), m, next).err)
	s.config = "providers.openai.base_url = 'https://llm.example.test/v1'"
	for _, other := range []string{"openai/scripted", "ollama/scripted", "anthropic/scripted"} {
		fixture.Must(t, complete(t.Context(), s.open(other), next).err)
	}
}

func events(documents ...string) string {
	var text strings.Builder
	for _, d := range documents {
		fmt.Fprintf(&text, "event: %s\ndata: %s\n\n", gjson.Get(d, "type"), d)
	}
	return text.String()
}

var interleaved = events(
	`{"type":"message_start","message":{"usage":{"input_tokens":5,"cache_creation_input_tokens":20,"cache_read_input_tokens":100,"output_tokens":1}}}`,
	`{"type":"content_block_start","index":0,"content_block":{"type":"redacted_thinking","data":"hidden"}}`, `{"type":"content_block_stop","index":0}`,
	`{"type":"content_block_start","index":1,"content_block":{"type":"text","text":""}}`,
	`{"type":"content_block_delta","index":1,"delta":{"type":"text_delta","text":"First"}}`, `{"type":"content_block_stop","index":1}`,
	`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"a","name":"shell","input":{}}}`, `{"type":"content_block_stop","index":2}`,
	`{"type":"a_future_event"}`,
	`{"type":"content_block_start","index":3,"content_block":{"type":"thinking","thinking":""}}`,
	`{"type":"content_block_delta","index":3,"delta":{"type":"signature_delta","signature":"signed"}}`, `{"type":"content_block_stop","index":3}`,
	`{"type":"content_block_start","index":4,"content_block":{"type":"tool_use","id":"b","name":"shell","input":{}}}`,
	`{"type":"content_block_delta","index":4,"delta":{"type":"input_json_delta","partial_json":"{\"command\":\"ls\"}"}}`, `{"type":"content_block_stop","index":4}`,
	`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":42}}`, `{"type":"message_stop"}`,
)

func TestAnthropicGetsItsThoughtsBackInPlace(t *testing.T) {
	s := newSite(t, reply{Raw: interleaved},
		reply{Status: 400, Error: "messages.1.content.3: Invalid `signature` in `thinking` block"}, reply{Reject: "thinking", Text: "Done."})
	m := s.open("anthropic/scripted")
	got := complete(t.Context(), m, question("Go"))
	equal(t, "usage", []any{got.err, got.Usage}, "[<nil> {125 42 100 false}]")

	next := withResults(question("Go"), got.Message)
	next.Messages = append(next.Messages, provider.Message{Role: provider.Assistant, Text: " "}, provider.Message{Role: provider.User, Text: "Go on"})
	fixture.Must(t, complete(t.Context(), m, next).err)
	sent := s.Requests()[1]
	for path, want := range map[string]string{
		"messages.#.role":                        `["user","assistant","user"]`,
		"messages.1.content.#.type":              `["redacted_thinking","text","tool_use","thinking","tool_use"]`,
		"messages.1.content.0.data":              "hidden",
		"messages.1.content.3":                   `{"signature":"signed","thinking":"","type":"thinking"}`,
		"messages.1.content.4.input":             `{"command":"ls"}`,
		"messages.2.content.#.type":              `["tool_result","tool_result","text"]`,
		"[cache_control,system.0.cache_control]": `[{"type":"ephemeral"},{"type":"ephemeral"}]`,
		"tools.0.input_schema.type":              "object",
		"max_tokens":                             "32000",
	} {
		equal(t, path, gjson.Get(sent.Body, path), want)
	}
}

var streams = map[string]string{
	"anthropic": interleaved,
	"openai":    toolParts(`{"index":0,"id":"a","function":{"name":"shell"}}`, `{"index":1,"id":"b","function":{"name":"shell","arguments":"{\"command\":"}}`, `{"index":1,"function":{"arguments":"\"ls\"}"}}`),
	"ollama": `{"message":{"tool_calls":[{"id":"a","function":{"name":"shell","arguments":null}}]}}` + "\n" +
		`{"message":{"tool_calls":[{"id":"b","function":{"name":"shell","arguments":{"command":"ls"}}}]}}` + "\n" + `{"done":true,"done_reason":"stop"}` + "\n",
}

// once makes a request, and gives up where it would be retried.
func once(ctx context.Context, m provider.Model) (provider.Reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return m.Complete(ctx, question("Go"), func(d provider.Delta) {
		if d.Retry != nil {
			cancel()
		}
	})
}

func TestAStreamCutAnywhereGivesAllCallsOrNone(t *testing.T) {
	for name, stream := range streams {
		s := newSite(t)
		m := s.open(name + "/scripted")
		for end := len(stream); end > 0; end -= 7 {
			s.Add(reply{Raw: stream[:end]})
			if got, err := once(t.Context(), m); err == nil || end == len(stream) {
				equal(t, fmt.Sprint(name, " up to ", end), got.Message.ToolCalls, `[{a shell {}} {b shell {"command":"ls"}}]`)
			}
		}
	}
}

func FuzzStreams(f *testing.F) {
	for i, name := range models.Names {
		f.Add(uint8(i), streams[name])
		f.Add(uint8(i), strings.ReplaceAll(streams[name], `"b"`, `"a"`))
		f.Add(uint8(i), strings.ReplaceAll(streams[name], `"index":`, `"index":-`))
	}
	f.Fuzz(func(t *testing.T, which uint8, stream string) {
		got, err := once(t.Context(), newSite(t, reply{Raw: stream}).open(models.Names[int(which)%len(models.Names)]+"/scripted"))
		if err != nil {
			equal(t, "the reply beside an error", got, provider.Reply{})
			return
		}
		ids := map[string]bool{"": true}
		for _, c := range got.Message.ToolCalls {
			if ids[c.ID] || c.Name == "" || c.Arguments == "" {
				t.Fatalf("the calls are %+v", got.Message.ToolCalls)
			}
			ids[c.ID] = true
		}
		if (got.Stop == provider.StopToolCalls) != (len(ids) > 1) || got.Usage.InputTokens <= 0 || got.Usage.OutputTokens < 0 {
			t.Fatalf("the reply is %+v", got)
		}
	})
}
