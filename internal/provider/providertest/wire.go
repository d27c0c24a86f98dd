package providertest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

type object = map[string]any

// format returns a reply's events: those with its content, those that complete it, and one for its Error.
type format func(Reply) (content, end []string, failure string)

var formats = map[string]format{"/v1/chat/completions": openAI, "/v1/messages": anthropic, "/api/chat": ollama}

func text(value any) string {
	data, _ := json.Marshal(value)
	return string(data)
}

// pieces cuts a text in up to three, as a stream would.
func pieces(s string) (all []string) {
	runes := []rune(s)
	for size := len(runes)/3 + 1; len(runes) > 0; runes = runes[min(size, len(runes)):] {
		all = append(all, string(runes[:min(size, len(runes))]))
	}
	return all
}

func answer(w http.ResponseWriter, r *http.Request, f format, reply Reply) {
	if reply.RetryAfter != "" {
		w.Header().Set("Retry-After", reply.RetryAfter)
	}
	if reply.Status != 0 && reply.Raw == "" {
		fail(w, r.URL.Path, reply.Status, reply.Error)
		return
	}
	kind := "text/event-stream"
	if r.URL.Path == "/api/chat" {
		kind = "application/x-ndjson"
	}
	w.Header().Set("Content-Type", cmp.Or(reply.Type, kind))
	w.WriteHeader(cmp.Or(reply.Status, http.StatusOK))
	events, end, failure := f(reply)
	switch {
	case reply.Raw != "":
		events = []string{reply.Raw}
	case reply.Error != "":
		events = append(events, failure)
	case !reply.Cut && !reply.Hang:
		events = append(events, end...)
	}
	for _, event := range events {
		fmt.Fprint(w, event)
		_ = http.NewResponseController(w).Flush()
	}
	if reply.Hang {
		<-r.Context().Done()
	}
}

func fail(w http.ResponseWriter, path string, status int, message string) {
	var body any = object{"type": "error", "error": object{"message": message}}
	if strings.HasPrefix(path, "/api/") {
		body = object{"error": message}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprint(w, text(body))
}

func (r Reply) reason(end, calls, length, refusal string) string {
	if len(r.Calls) > 0 {
		end = calls
	}
	return cmp.Or(map[string]string{"length": length, "refusal": refusal}[r.Stop], end)
}

func openAI(r Reply) (content, end []string, failure string) {
	event := func(o object) string { return "data: " + text(o) + "\n\n" }
	chunk := func(delta object, reason any) string {
		return event(object{"object": "chat.completion.chunk", "choices": []object{{"index": 0, "delta": delta, "finish_reason": reason}}})
	}
	add := func(delta object) { content = append(content, chunk(delta, nil)) }
	add(object{"role": "assistant", "content": ""})
	for _, piece := range pieces(r.Thinking) {
		add(object{"reasoning_content": piece})
	}
	for _, piece := range pieces(r.Text) {
		add(object{"content": piece})
	}
	for i, call := range r.Calls {
		add(object{"tool_calls": []object{{"index": i, "id": call.ID, "type": "function", "function": object{"name": call.Name, "arguments": ""}}}})
		for _, piece := range pieces(call.arguments()) {
			add(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}})
		}
	}
	end = []string{chunk(object{}, r.reason("stop", "tool_calls", "length", "content_filter"))}
	if r.Input > 0 {
		end = append(end, event(object{"choices": []object{}, "usage": object{"prompt_tokens": r.Input, "completion_tokens": r.Output}}))
	}
	return content, append(end, "data: [DONE]\n\n"), event(object{"error": object{"type": "server_error", "message": r.Error}})
}

func anthropic(r Reply) (content, end []string, failure string) {
	event := func(kind string, o object) string {
		o["type"] = kind
		return "event: " + kind + "\ndata: " + text(o) + "\n\n"
	}
	content = []string{
		event("message_start", object{"message": object{"role": "assistant", "content": []object{}, "usage": object{"input_tokens": max(r.Input, 0), "output_tokens": 1}}}),
		event("ping", object{}),
	}
	index := 0
	block := func(start object, kind, field, whole string, last ...object) {
		content = append(content, event("content_block_start", object{"index": index, "content_block": start}))
		var deltas []object
		for _, piece := range pieces(whole) {
			deltas = append(deltas, object{"type": kind, field: piece})
		}
		for _, delta := range append(deltas, last...) {
			content = append(content, event("content_block_delta", object{"index": index, "delta": delta}))
		}
		content = append(content, event("content_block_stop", object{"index": index}))
		index++
	}
	if r.Thinking != "" {
		block(object{"type": "thinking", "thinking": ""}, "thinking_delta", "thinking", r.Thinking, object{"type": "signature_delta", "signature": "signed"})
	}
	if r.Text != "" {
		block(object{"type": "text", "text": ""}, "text_delta", "text", r.Text)
	}
	for _, call := range r.Calls {
		block(object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": object{}}, "input_json_delta", "partial_json", call.arguments())
	}
	return content, []string{
		event("message_delta", object{"delta": object{"stop_reason": r.reason("end_turn", "tool_use", "max_tokens", "refusal")}, "usage": object{"output_tokens": r.Output}}),
		event("message_stop", object{}),
	}, event("error", object{"error": object{"type": "overloaded_error", "message": r.Error}})
}

func ollama(r Reply) (content, end []string, failure string) {
	add := func(field string, value any) {
		content = append(content, text(object{"message": object{"role": "assistant", field: value}, "done": false})+"\n")
	}
	for _, piece := range pieces(r.Thinking) {
		add("thinking", piece)
	}
	for _, piece := range pieces(r.Text) {
		add("content", piece)
	}
	for _, call := range r.Calls {
		var arguments any = call.arguments()
		if raw := json.RawMessage(cmp.Or(call.arguments(), "{}")); json.Valid(raw) {
			arguments = raw
		}
		add("tool_calls", []object{{"id": call.ID, "function": object{"name": call.Name, "arguments": arguments}}})
	}
	last := object{"done": true, "done_reason": r.reason("stop", "stop", "length", "stop"), "prompt_eval_count": max(r.Input, 0), "eval_count": r.Output}
	return content, []string{text(last) + "\n"}, text(object{"error": r.Error}) + "\n"
}

// describe answers the requests that are about the server and its models, with every provider's fields at once.
func (s *Server) describe(w http.ResponseWriter, path, body string) {
	name := cmp.Or(gjson.Get(body, "model").Str, strings.TrimPrefix(path, "/v1/models/"))
	all, one := []object{}, object{}
	for _, m := range s.Models {
		about := object{
			"id": m.Name, "name": m.Name, "max_model_len": m.ContextTokens, "max_input_tokens": m.ContextTokens, "max_tokens": 64000,
			"remote_host": m.RemoteHost, "model_info": object{"general.architecture": "llama", "llama.context_length": m.ContextTokens},
		}
		if all = append(all, about); m.Name == name {
			one = about
		}
	}
	w.Header().Set("Content-Type", "application/json")
	switch {
	case path == "/api/version":
		fmt.Fprint(w, `{"version":"0.24.0"}`)
	case path == "/api/tags", path == "/v1/models":
		fmt.Fprint(w, text(object{"models": all, "data": all}))
	case strings.HasPrefix(name, "missing"):
		fail(w, path, http.StatusNotFound, fmt.Sprintf("model '%s' not found", name))
	case path == "/api/show", strings.HasPrefix(path, "/v1/models/"):
		fmt.Fprint(w, text(one))
	default:
		fail(w, path, http.StatusNotFound, "no such path")
	}
}
