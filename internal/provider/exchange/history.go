package exchange

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"cordon/internal/provider"
)

// JoinUsers makes one message of a user's that follow each other, as some models' templates demand.
func JoinUsers(messages []provider.Message) (joined []provider.Message) {
	for _, m := range messages {
		if last := len(joined) - 1; last >= 0 && m.Role == provider.User && joined[last].Role == provider.User {
			joined[last].Text += "\n\n" + m.Text
		} else {
			joined = append(joined, m)
		}
	}
	return joined
}

// Arguments returns a call's arguments as a JSON object, since servers refuse a history that holds anything else.
func Arguments(call provider.ToolCall) json.RawMessage {
	if text := []byte(call.Arguments); strings.HasPrefix(call.Arguments, "{") && json.Valid(text) {
		return text
	}
	wrapped, _ := json.Marshal(map[string]string{"malformed_arguments": call.Arguments})
	return wrapped
}

// Plain replaces an id or a tool's name that the hosted providers would refuse in a history, and so in every later request.
// A model can make up such a name, and another server such an id.
func Plain(word string) string {
	const longest = 40 // of an id, at OpenAI
	if len(word) <= longest && strings.Trim(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") == "" {
		return word
	}
	return fmt.Sprintf("call_%.12x", sha256.Sum256([]byte(word)))
}

// ResultText is a result for a provider that has no flag for errors.
func ResultText(result provider.ToolResult) string {
	if result.IsError {
		return "Error: " + result.Text
	}
	return result.Text
}
