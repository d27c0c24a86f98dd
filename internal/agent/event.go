package agent

import (
	"cordon/internal/memory"
	"cordon/internal/provider"
	"cordon/internal/tools"
)

// EventType says which of an Event's fields are set.
type EventType string

// The types.
const (
	Delta      EventType = "delta"       // Text is the next piece of a reply, which may yet prove to be no answer
	Retry      EventType = "retry"       // the deltas since the last Reply are void, for the reason in Text
	Reply      EventType = "reply"       // a reply is complete: Stop and Usage
	ToolCall   EventType = "tool_call"   // CallID, Tool and Arguments
	Progress   EventType = "progress"    // CallID and Text
	ToolResult EventType = "tool_result" // CallID, Tool and Result
	Compacted  EventType = "compacted"   // Text and Usage
	Forked     EventType = "forked"      // Conversation, RecoveredFrom and Text
	Notice     EventType = "notice"      // Text
	Noted      EventType = "noted"       // capture has ended, perhaps after its Turn: Usage, and if it took any, Notes and Text
)

// Event is news of a turn. Its texts may hold any bytes.
type Event struct {
	Type EventType `json:"type"`
	Text string    `json:"text,omitempty"`

	Stop  provider.Stop   `json:"stop,omitempty"`
	Usage *provider.Usage `json:"usage,omitempty"`

	CallID    string        `json:"call_id,omitempty"`
	Tool      string        `json:"tool,omitempty"`
	Arguments string        `json:"arguments,omitempty"`
	Result    *tools.Result `json:"result,omitempty"`

	Notes []memory.Note `json:"notes,omitempty"`

	Conversation  string `json:"conversation,omitempty"`
	RecoveredFrom string `json:"recovered_from,omitempty"`
}
