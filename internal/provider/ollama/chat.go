package ollama

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"strings"

	"cordon/internal/provider"
	"cordon/internal/provider/exchange"
	"cordon/policy"
)

type request struct {
	Model    string           `json:"model"`
	Messages []message        `json:"messages"`
	Tools    []tool           `json:"tools,omitempty"`
	Stream   bool             `json:"stream"`
	Options  map[string]int64 `json:"options"`
	// Unless these are false, Ollama drops the start of a conversation that does not fit, and says nothing.
	Truncate bool `json:"truncate"`
	Shift    bool `json:"shift"`
}

type message struct {
	Role     string `json:"role"`
	Content  string `json:"content"`
	Thinking string `json:"thinking,omitempty"`
	Calls    []call `json:"tool_calls,omitempty"`
	ToolName string `json:"tool_name,omitempty"`
	CallID   string `json:"tool_call_id,omitempty"`
}

type tool struct {
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type call struct {
	ID       string   `json:"id,omitempty"`
	Function function `json:"function"`
}

type function struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
	Arguments   json.RawMessage `json:"arguments,omitempty"`
}

type chunk struct {
	Message message
	Error   any
	Done    bool
	Reason  string `json:"done_reason"`
	Input   int64  `json:"prompt_eval_count"`
	Output  int64  `json:"eval_count"`
}

func encode(m Model, req provider.Request) request {
	r := request{Model: m.Name, Stream: true, Options: map[string]int64{"num_ctx": m.ContextTokens}}
	if req.MaxOutputTokens > 0 {
		r.Options["num_predict"] = int64(req.MaxOutputTokens)
	}
	for _, t := range req.Tools {
		r.Tools = append(r.Tools, tool{"function", function{Name: t.Name, Description: t.Description, Parameters: t.Schema}})
	}
	if req.System != "" {
		r.Messages = append(r.Messages, message{Role: "system", Content: req.System})
	}
	names := map[string]string{}
	for _, m := range req.Messages {
		for _, result := range m.ToolResults {
			r.Messages = append(r.Messages, message{Role: "tool", Content: exchange.ResultText(result), ToolName: names[result.CallID], CallID: result.CallID})
		}
		if m.Role == provider.Tool {
			continue
		}
		next := message{Role: string(m.Role), Content: m.Text}
		for _, c := range m.ToolCalls {
			names[c.ID] = c.Name
			next.Calls = append(next.Calls, call{c.ID, function{Name: c.Name, Arguments: exchange.Arguments(c)}})
		}
		for _, opaque := range m.Opaque {
			if opaque.Provider == policy.Ollama {
				_ = json.Unmarshal(opaque.Data, &next.Thinking) // a model can do without it
			}
		}
		r.Messages = append(r.Messages, next)
	}
	return r
}

// Attempt asks a model once.
func (c Client) Attempt(ctx context.Context, m Model, req provider.Request, d *exchange.Draft) error {
	d.Request = encode(m, req)
	question, err := json.Marshal(d.Request)
	if err != nil {
		return err
	}
	body, err := c.API.Send(ctx, c.BaseURL+"/api/chat", question)
	if err != nil {
		return err
	}
	defer body.Close()

	var thinking strings.Builder
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, provider.MaxReply)
	for d.Stop == "" && !d.Full() && lines.Scan() {
		if err := read(lines.Bytes(), d, &thinking); err != nil {
			if lines.Err() != nil { // which is why the line is not whole
				return lines.Err()
			}
			return err
		}
	}
	if thinking.Len() > 0 {
		data, _ := json.Marshal(thinking.String())
		d.Opaque = []provider.Opaque{{Provider: policy.Ollama, Data: data}}
	}
	return lines.Err()
}

func read(line []byte, d *exchange.Draft, thinking *strings.Builder) error {
	if len(bytes.TrimSpace(line)) == 0 {
		return nil
	}
	var part chunk
	if err := json.Unmarshal(line, &part); err != nil {
		return err
	} else if part.Error != nil {
		return exchange.EventError(line)
	}
	d.Text(part.Message.Content)
	d.Append(thinking, part.Message.Thinking)
	for _, c := range part.Message.Calls {
		if arguments := &d.Call(c.ID, c.Function.Name).Arguments; string(c.Function.Arguments) != "null" {
			d.Append(arguments, string(c.Function.Arguments))
		}
	}
	if part.Done {
		d.Stop, d.Usage = provider.StopEnd, provider.Usage{InputTokens: part.Input, OutputTokens: part.Output}
		if part.Reason == "length" {
			d.Stop = provider.StopLength
		}
	}
	return nil
}
