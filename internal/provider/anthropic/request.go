package anthropic

import (
	"encoding/json"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"cordon/internal/provider"
	"cordon/internal/provider/exchange"
	"cordon/policy"
)

// thought is a block of reasoning, with its place in the reply.
type thought struct {
	Text      int    `json:"text"`  // the bytes of text before it
	Calls     int    `json:"calls"` // the calls before it
	Thinking  string `json:"thinking,omitempty"`
	Signature string `json:"signature,omitempty"`
	Redacted  string `json:"redacted,omitempty"`
}

func encode(model string, limit int64, req provider.Request, thoughts bool) sdk.MessageNewParams {
	// One mark caches the conversation so far. The other keeps the tools and the system text when that is compacted.
	mark := sdk.NewCacheControlEphemeralParam()
	params := sdk.MessageNewParams{Model: model, MaxTokens: limit, CacheControl: mark}
	if req.System != "" {
		params.System = []sdk.TextBlockParam{{Text: req.System, CacheControl: mark}}
	}
	for _, tool := range req.Tools {
		params.Tools = append(params.Tools, sdk.ToolUnionParam{OfTool: &sdk.ToolParam{
			Name: tool.Name, Description: sdk.String(tool.Description), InputSchema: param.Override[sdk.ToolInputSchemaParam](tool.Schema),
		}})
	}
	var user *sdk.UserMessageParam // the last message, if it is the user's: all results of a reply belong in one
	for _, m := range req.Messages {
		if m.Role == provider.Assistant {
			if blocks := assistant(m, thoughts); len(blocks) > 0 {
				params.Messages, user = append(params.Messages, sdk.NewAssistantMessage(blocks...)), nil
			}
		} else if blocks := appendText(results(m.ToolResults), m.Text); user != nil {
			user.Content = append(user.Content, blocks...)
		} else if len(blocks) > 0 {
			user = &sdk.UserMessageParam{Content: blocks}
			params.Messages = append(params.Messages, sdk.MessageParam{OfUser: user})
		}
	}
	return params
}

// appendText leaves out a blank text, which the API refuses.
func appendText(blocks []sdk.ContentBlockParamUnion, text string) []sdk.ContentBlockParamUnion {
	if strings.TrimSpace(text) == "" {
		return blocks
	}
	return append(blocks, sdk.NewTextBlock(text))
}

func results(all []provider.ToolResult) (blocks []sdk.ContentBlockParamUnion) {
	for _, result := range all {
		if strings.TrimSpace(result.Text) == "" {
			result.Text = "(no output)"
		}
		blocks = append(blocks, sdk.NewToolResultBlock(exchange.Plain(result.CallID), result.Text, result.IsError))
	}
	return blocks
}

// assistant puts each thought back where it was, as the API demands.
func assistant(m provider.Message, thoughts bool) (blocks []sdk.ContentBlockParamUnion) {
	if strings.TrimSpace(m.Text) == "" && len(m.ToolCalls) == 0 {
		return nil // a message may not end in a thought
	}
	var text, calls int
	upTo := func(t, c int) {
		t, c = min(max(t, text), len(m.Text)), min(max(c, calls), len(m.ToolCalls))
		blocks = appendText(blocks, m.Text[text:t])
		for _, call := range m.ToolCalls[calls:c] {
			blocks = append(blocks, sdk.NewToolUseBlock(exchange.Plain(call.ID), exchange.Arguments(call), exchange.Plain(call.Name)))
		}
		text, calls = t, c
	}
	for _, opaque := range m.Opaque {
		var t thought
		if !thoughts || opaque.Provider != policy.Anthropic || json.Unmarshal(opaque.Data, &t) != nil {
			continue
		}
		if upTo(t.Text, t.Calls); t.Redacted != "" {
			blocks = append(blocks, sdk.NewRedactedThinkingBlock(t.Redacted))
		} else {
			blocks = append(blocks, sdk.NewThinkingBlock(t.Signature, t.Thinking))
		}
	}
	upTo(len(m.Text), len(m.ToolCalls))
	return blocks
}
