package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	sdk "github.com/openai/openai-go/v3"
	"github.com/tidwall/gjson"

	"cordon/internal/provider"
	"cordon/internal/provider/exchange"
)

// reader puts the chunks of a stream together.
type reader struct {
	*exchange.Draft
	open      map[int64]*exchange.Call // by the server's index
	refused   bool
	reasoning strings.Builder
	extras    map[int]json.RawMessage
}

func (r *reader) read(chunk sdk.ChatCompletionChunk) error {
	if gjson.Get(chunk.RawJSON(), "error").Type != gjson.Null {
		return exchange.EventError(chunk.RawJSON())
	}
	if u := chunk.Usage; u.PromptTokens > 0 {
		r.Usage = provider.Usage{InputTokens: u.PromptTokens, OutputTokens: u.CompletionTokens, CachedTokens: u.PromptTokensDetails.CachedTokens}
	}
	if len(chunk.Choices) == 0 {
		return nil
	}
	choice := chunk.Choices[0]
	r.Text(choice.Delta.Content + choice.Delta.Refusal)
	r.refused = r.refused || choice.Delta.Refusal != ""
	r.Append(&r.reasoning, gjson.Get(choice.Delta.RawJSON(), "reasoning_content").Str)
	for _, part := range choice.Delta.ToolCalls {
		r.readCall(part)
	}
	switch reason := choice.FinishReason; {
	case reason == "":
	case reason == "error", reason == "abort", reason == "insufficient_system_resource":
		return exchange.EventError(reason)
	case reason == "content_filter", r.refused:
		r.Stop = provider.StopRefusal
	case reason == "length", reason == "model_length":
		r.Stop = provider.StopLength
	case r.Stop == "":
		r.Stop = provider.StopEnd
	}
	return nil
}

func (r *reader) readCall(part sdk.ChatCompletionChunkChoiceDeltaToolCall) {
	arguments := part.Function.Arguments
	if raw := gjson.Get(part.Function.RawJSON(), "arguments"); raw.IsObject() { // some servers do not put them in a string
		arguments = raw.Raw
	}
	call := r.open[part.Index]
	if call == nil || startsAnother(call, part, arguments) {
		call = r.Call(part.ID, part.Function.Name)
		r.open[part.Index] = call
	}
	call.ID, call.Name = cmp.Or(call.ID, part.ID), cmp.Or(call.Name, part.Function.Name)
	r.Append(&call.Arguments, arguments)
	if extra := gjson.Get(part.RawJSON(), "extra_content"); extra.IsObject() {
		_, calls := r.Position()
		r.Reserve(len(extra.Raw))
		r.extras[calls-1] = json.RawMessage(extra.Raw)
	}
}

// startsAnother tells a server that gives all calls one index from one that repeats a call's name in each part.
func startsAnother(call *exchange.Call, part sdk.ChatCompletionChunkChoiceDeltaToolCall, arguments string) bool {
	if part.Function.Name == "" || call.Name == "" {
		return false
	}
	sofar := call.Arguments.String()
	return part.Function.Name != call.Name || part.ID != "" && call.ID != "" && part.ID != call.ID ||
		strings.HasPrefix(arguments, "{") && strings.HasSuffix(sofar, "}") && json.Valid([]byte(sofar))
}
