package anthropic

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/tidwall/gjson"

	"cordon/internal/provider"
	"cordon/internal/provider/exchange"
	"cordon/policy"
)

// reader puts the events of a stream together. The SDK's accumulator would copy a block at each delta.
type reader struct {
	*exchange.Draft
	blocks               map[int64]*block // those that have started and not stopped
	reason               sdk.StopReason
	fresh, written, read int64 // input tokens, by what the cache did with them
}

type block struct {
	call                *exchange.Call
	input               string // what a call started with
	thought             thought
	thinking, signature strings.Builder
}

var errOrder = errors.New("the stream's events are out of order")

func (r *reader) take(event sdk.MessageStreamEventUnion) error {
	switch event.Type {
	case "message_start":
		u := event.Message.Usage
		r.count(u.InputTokens, u.CacheCreationInputTokens, u.CacheReadInputTokens, u.OutputTokens)
	case "content_block_start":
		r.blocks[event.Index] = r.start(event.ContentBlock)
	case "content_block_delta", "content_block_stop":
		b := r.blocks[event.Index]
		if b == nil {
			return errOrder
		}
		if event.Type == "content_block_stop" {
			delete(r.blocks, event.Index)
			r.finish(b)
			return nil
		}
		r.Text(event.Delta.Text)
		r.Append(&b.thinking, event.Delta.Thinking)
		r.Append(&b.signature, event.Delta.Signature)
		if b.call != nil {
			r.Append(&b.call.Arguments, event.Delta.PartialJSON)
		}
	case "message_delta":
		u := event.Usage
		r.count(u.InputTokens, u.CacheCreationInputTokens, u.CacheReadInputTokens, u.OutputTokens)
		r.reason = cmp.Or(event.Delta.StopReason, r.reason)
	case "message_stop":
		for _, index := range slices.Sorted(maps.Keys(r.blocks)) {
			r.finish(r.blocks[index])
		}
		switch r.reason {
		case sdk.StopReasonMaxTokens, sdk.StopReasonModelContextWindowExceeded:
			r.Stop = provider.StopLength
		case sdk.StopReasonRefusal:
			r.Stop = provider.StopRefusal
		case "":
			return errOrder
		default:
			r.Stop = provider.StopEnd
		}
	}
	return nil
}

// count takes running totals, of which an event may leave some out.
func (r *reader) count(fresh, written, read, output int64) {
	r.fresh, r.written, r.read = cmp.Or(fresh, r.fresh), cmp.Or(written, r.written), cmp.Or(read, r.read)
	r.Usage = provider.Usage{InputTokens: r.fresh + r.written + r.read, CachedTokens: r.read, OutputTokens: cmp.Or(output, r.Usage.OutputTokens)}
}

func (r *reader) start(content sdk.ContentBlockStartEventContentBlockUnion) *block {
	b := new(block)
	b.thought.Text, b.thought.Calls = r.Position()
	switch content.Type {
	case "text":
		r.Text(content.Text)
	case "tool_use":
		b.call, b.input = r.Call(content.ID, content.Name), gjson.Get(content.RawJSON(), "input").Raw
	case "thinking":
		r.Append(&b.thinking, content.Thinking)
		r.Append(&b.signature, content.Signature)
	case "redacted_thinking":
		b.thought.Redacted = content.Data
	}
	r.Reserve(len(b.thought.Redacted) + len(b.input))
	return b
}

func (r *reader) finish(b *block) {
	if b.call != nil && b.call.Arguments.Len() == 0 {
		r.Append(&b.call.Arguments, b.input)
	}
	b.thought.Thinking, b.thought.Signature = b.thinking.String(), b.signature.String()
	if b.thought.Signature == "" && b.thought.Redacted == "" {
		return
	}
	data, _ := json.Marshal(b.thought)
	r.Opaque = append(r.Opaque, provider.Opaque{Provider: policy.Anthropic, Data: data})
}
