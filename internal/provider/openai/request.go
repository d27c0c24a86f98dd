package openai

import (
	"encoding/json"

	sdk "github.com/openai/openai-go/v3"

	"cordon/internal/provider"
	"cordon/internal/provider/exchange"
)

// echo is what some compatible servers add to a reply, and refuse to go on without.
type echo struct {
	Reasoning string                  `json:"reasoning_content,omitempty"`
	Extras    map[int]json.RawMessage `json:"extra_content,omitempty"` // by the position of the call
}

// source names the server too, since another would refuse fields that it does not know.
func (c Client) source() string { return "openai " + c.BaseURL }

// callID leaves a compatible server its own ids, in which some keep state.
func (c Client) callID(id string) string {
	if c.BaseURL == BaseURL {
		return exchange.Plain(id)
	}
	return id
}

func (c Client) encode(model string, req provider.Request) (sdk.ChatCompletionNewParams, error) {
	params := sdk.ChatCompletionNewParams{Model: model, StreamOptions: sdk.ChatCompletionStreamOptionsParam{IncludeUsage: sdk.Bool(true)}}
	// OpenAI's newer models refuse the old name, and many other servers ignore the new one.
	if limit := int64(req.MaxOutputTokens); limit > 0 && c.BaseURL == BaseURL {
		params.MaxCompletionTokens = sdk.Int(limit)
	} else if limit > 0 {
		params.MaxTokens = sdk.Int(limit)
	}
	for _, tool := range req.Tools {
		function := sdk.FunctionDefinitionParam{Name: tool.Name, Description: sdk.String(tool.Description)}
		if err := json.Unmarshal(tool.Schema, &function.Parameters); err != nil {
			return params, err
		}
		params.Tools = append(params.Tools, sdk.ChatCompletionFunctionTool(function))
	}
	if req.System != "" {
		params.Messages = append(params.Messages, sdk.SystemMessage(req.System))
	}
	for _, m := range exchange.JoinUsers(req.Messages) {
		switch m.Role {
		case provider.User:
			params.Messages = append(params.Messages, sdk.UserMessage(m.Text))
		case provider.Assistant:
			params.Messages = append(params.Messages, sdk.ChatCompletionMessageParamUnion{OfAssistant: c.assistant(m)})
		case provider.Tool:
			for _, result := range m.ToolResults {
				params.Messages = append(params.Messages, sdk.ToolMessage(exchange.ResultText(result), c.callID(result.CallID)))
			}
		}
	}
	return params, nil
}

func (c Client) assistant(m provider.Message) *sdk.ChatCompletionAssistantMessageParam {
	var kept echo
	for _, opaque := range m.Opaque {
		if opaque.Provider == c.source() {
			_ = json.Unmarshal(opaque.Data, &kept) // the server says so if it misses anything
		}
	}
	message := new(sdk.ChatCompletionAssistantMessageParam)
	if m.Text != "" || len(m.ToolCalls) == 0 {
		message.Content.OfString = sdk.String(m.Text)
	}
	if kept.Reasoning != "" {
		message.SetExtraFields(map[string]any{"reasoning_content": kept.Reasoning})
	}
	for i, call := range m.ToolCalls {
		param := &sdk.ChatCompletionMessageFunctionToolCallParam{ID: c.callID(call.ID)}
		param.Function.Name, param.Function.Arguments = exchange.Plain(call.Name), string(exchange.Arguments(call))
		if extra := kept.Extras[i]; extra != nil {
			param.SetExtraFields(map[string]any{"extra_content": extra})
		}
		message.ToolCalls = append(message.ToolCalls, sdk.ChatCompletionMessageToolCallUnionParam{OfFunction: param})
	}
	return message
}
