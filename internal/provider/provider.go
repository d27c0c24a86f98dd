// Package provider describes a conversation with a model, whoever serves it.
//
// It holds plain types only. The clients are in its subdirectories, and
// package models opens one by name.
package provider

import (
	"context"
	"encoding/json"
)

// MaxReply is the most bytes of text, reasoning and tool arguments that one reply may hold.
const MaxReply = 32 << 20

// Model answers a conversation.
type Model interface {
	// Complete sends the request and waits for the whole reply. Meanwhile it passes
	// deltas to onDelta, which may be nil, on the calling goroutine.
	//
	// It retries what is worth retrying. With an error there is no reply, and the
	// text streamed so far is void. Errors hold no key, and may match
	// ErrContextOverflow, ErrUnavailable, ErrReplyTooLarge, policy.ErrNetworkRefused
	// or the context's error.
	Complete(ctx context.Context, req Request, onDelta func(Delta)) (Reply, error)
}

// Request is all that a model sees.
type Request struct {
	System          string     `json:"system,omitempty"`
	Messages        []Message  `json:"messages"`
	Tools           []ToolSpec `json:"tools,omitempty"`
	MaxOutputTokens int        `json:"max_output_tokens,omitempty"` // 0 leaves it to the client
}

// ToolSpec offers a tool to a model.
type ToolSpec struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema"` // a JSON Schema of type object
}

// Role says who a message is from.
type Role string

// The roles.
const (
	User      Role = "user"      // has Text
	Assistant Role = "assistant" // has any of Text, ToolCalls and Opaque
	Tool      Role = "tool"      // has ToolResults
)

// Message is one entry of a conversation. Its JSON form is stored, so the tags must stay.
//
// Every call of an Assistant message needs a result in the Tool messages that
// directly follow it. Messages of one role may follow each other.
type Message struct {
	Role        Role         `json:"role"`
	Text        string       `json:"text,omitempty"`
	ToolCalls   []ToolCall   `json:"tool_calls,omitempty"`
	ToolResults []ToolResult `json:"tool_results,omitempty"`
	Opaque      []Opaque     `json:"opaque,omitempty"`
}

// ToolCall is a model's wish to run a tool.
type ToolCall struct {
	ID        string `json:"id"` // never empty, and used by no other call of the request or the reply
	Name      string `json:"name"`
	Arguments string `json:"arguments"` // as the model wrote them, so perhaps not JSON; "{}" for none
}

// ToolResult answers a ToolCall.
type ToolResult struct {
	CallID  string `json:"call_id"`
	Text    string `json:"text"`
	IsError bool   `json:"is_error,omitempty"`
}

// Opaque is a part of a reply that its provider wants back unchanged, such as signed reasoning.
// Other providers' clients leave it out.
type Opaque struct {
	Provider string          `json:"provider"`
	Data     json.RawMessage `json:"data"`
}

// Reply is a complete answer.
type Reply struct {
	Message Message `json:"message"`
	Stop    Stop    `json:"stop"`
	Usage   Usage   `json:"usage"`
}

// Stop says why a reply ended.
type Stop string

// The reasons. A reply has tool calls exactly when its reason is StopToolCalls:
// those of a reply that was cut or refused may be partial, so they are dropped.
const (
	StopEnd       Stop = "end"
	StopToolCalls Stop = "tool_calls"
	StopLength    Stop = "length" // cut at the limit on tokens
	StopRefusal   Stop = "refusal"
)

// Usage counts tokens.
type Usage struct {
	InputTokens  int64 `json:"input_tokens"`            // the whole request, cached or not
	OutputTokens int64 `json:"output_tokens"`           // reasoning included
	CachedTokens int64 `json:"cached_tokens,omitempty"` // the part of InputTokens that was read from a cache
	Estimated    bool  `json:"estimated,omitempty"`     // the server gave no count, so this is a guess from the size
}

// Total is what counts against a run's limit.
func (u Usage) Total() int64 { return u.InputTokens + u.OutputTokens }

// Add returns the sum of two counts.
func (u Usage) Add(v Usage) Usage {
	return Usage{
		InputTokens:  u.InputTokens + v.InputTokens,
		OutputTokens: u.OutputTokens + v.OutputTokens,
		CachedTokens: u.CachedTokens + v.CachedTokens,
		Estimated:    u.Estimated || v.Estimated,
	}
}
