package agent

import (
	"slices"
	"strings"

	"cordon/internal/conversation"
	"cordon/internal/provider"
)

// bytesPerToken errs towards too many tokens for prose, and is about right for code.
const bytesPerToken = 3

// gauge is the provider's own count for the conversation up to the last reply.
type gauge struct {
	tokens  int64
	entries int
}

func tokens(bytes int) int64 { return int64(bytes / bytesPerToken) }

// weight estimates a message's tokens. It is 0 for none.
func weight(m *provider.Message) int64 {
	if m == nil {
		return 0
	}
	const framing = 24
	bytes := framing + len(m.Text)
	for _, call := range m.ToolCalls {
		bytes += framing + len(call.Name) + len(call.Arguments)
	}
	for _, result := range m.ToolResults {
		bytes += framing + len(result.Text)
	}
	for _, part := range m.Opaque {
		bytes += len(part.Data)
	}
	return tokens(bytes)
}

func weigh(entries []conversation.Entry) (sum int64) {
	for _, e := range entries {
		sum += weight(e.Message)
	}
	return sum
}

// size estimates the tokens of the next request. A server that silently drops part of a request counts too few, so the larger figure holds.
func (a *Agent) size() int64 {
	estimate := tokens(len(a.system()))
	for _, spec := range a.specs {
		estimate += tokens(len(spec.Name) + len(spec.Description) + len(spec.Schema))
	}
	for _, m := range a.view() {
		estimate += weight(&m)
	}
	if a.gauge.tokens == 0 {
		return estimate
	}
	return max(estimate, a.gauge.tokens+weigh(a.Conversation.Entries()[a.gauge.entries:]))
}

// lastMessage returns the zero Entry if there is none.
func lastMessage(entries []conversation.Entry) conversation.Entry {
	for _, e := range slices.Backward(entries) {
		if e.Message != nil {
			return e
		}
	}
	return conversation.Entry{}
}

func lastSummary(entries []conversation.Entry) conversation.Summary {
	for _, e := range slices.Backward(entries) {
		if e.Summary != nil {
			return *e.Summary
		}
	}
	return conversation.Summary{}
}

func (a *Agent) system() string { return a.System + a.recalled.lessons }

// view is what the model is sent: the user's own words and a summary of the rest, and then the recent exchanges.
func (a *Agent) view() (messages []provider.Message) {
	entries := a.Conversation.Entries()
	summary := lastSummary(entries)
	room, current := a.Model.ContextTokens/10, true
	for i, e := range slices.Backward(entries) {
		if !e.IsTask() {
			continue
		}
		if cost := weight(e.Message); i < summary.Entries && (current || cost <= room) {
			if messages = append(messages, *e.Message); !current {
				room -= cost
			} else {
				messages = append(messages, a.recalled.before(i)...)
			}
		}
		current = false
	}
	if slices.Reverse(messages); summary.Entries > 0 {
		messages = append(messages, provider.Message{Role: provider.User, Text: fromCordon + summaryFrame + fenced("summary", summary.Text)})
	}
	for i, e := range entries[summary.Entries:] {
		messages = append(messages, a.recalled.before(summary.Entries+i)...)
		// Providers refuse a message with nothing in it.
		if m := e.Message; m != nil && (strings.TrimSpace(m.Text) != "" || len(m.ToolCalls)+len(m.ToolResults) > 0) {
			messages = append(messages, *m)
		}
	}
	return messages
}
