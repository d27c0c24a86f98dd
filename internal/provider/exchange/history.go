package exchange

import (
	"encoding/json"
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

// ResultText is a result for a provider that has no flag for errors.
func ResultText(result provider.ToolResult) string {
	if result.IsError {
		return "Error: " + result.Text
	}
	return result.Text
}
