package models_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"cordon/internal/provider"
	"cordon/internal/testenv/fixture"
	"cordon/policy"
)

func withResults(req provider.Request, m provider.Message) provider.Request {
	results := provider.Message{Role: provider.Tool}
	for _, c := range m.ToolCalls {
		results.ToolResults = append(results.ToolResults, provider.ToolResult{CallID: c.ID, Text: "no such file", IsError: true})
	}
	req.Messages = append(req.Messages, m, results)
	return req
}

func TestTurnWithTools(t *testing.T) {
	eachProvider(t, func(t *testing.T, model string) {
		s := newSite(t,
			reply{Thinking: "I should look.", Text: "Let me läuk.", Input: 120, Output: 7, Calls: []call{
				{ID: "a", Name: "shell", Arguments: `{"command":"ls"}`}, {ID: "b", Name: "shell"},
			}},
			reply{Text: "Done."})
		m, req := s.open(model), question("What is here?")
		req.MaxOutputTokens = 777
		got := complete(t.Context(), m, req)
		fixture.Must(t, got.err)
		equal(t, "deltas", strings.Join(got.streamed, "|"), "Let m|e läu|k.")
		equal(t, "reply", []any{got.Message.Role, got.Message.Text, got.Stop, got.Usage}, "[assistant Let me läuk. tool_calls {120 7 0 false}]")
		equal(t, "calls", got.Message.ToolCalls, `[{a shell {"command":"ls"}} {b shell {}}]`)
		mentions(t, s.Requests()[0].Body, "Be brief.", "What is here?", "Runs a command", `"required":["command"]`, ":777", `"stream":true`)

		var stored provider.Message
		data, err := json.MarshalIndent(got.Message, "", " ")
		fixture.Must(t, errors.Join(err, json.Unmarshal(data, &stored)))
		got = complete(t.Context(), m, withResults(req, stored))
		fixture.Must(t, got.err)
		equal(t, "second reply", []any{got.Message.Text, got.Stop}, "[Done. end]")
		mentions(t, s.Requests()[1].Body, "I should look.", "no such file", map[string]string{
			"anthropic/scripted": `"is_error":true`, "openai/scripted": `"Error: no such file"`, "ollama/scripted": `"tool_name":"shell"`,
		}[model])
	})
}

func TestIdsAreMadeUnique(t *testing.T) {
	eachProvider(t, func(t *testing.T, model string) {
		calls := reply{Calls: []call{{ID: "same", Name: "shell"}, {ID: "same", Name: "shell"}, {ID: "-", Name: "shell"}}}
		m, req := newSite(t, calls, calls, reply{Text: "Done."}).open(model), question("Go")
		for _, want := range []int{3, 3, 0} {
			got := complete(t.Context(), m, req) // the server refuses a history with an id that is missing or repeated
			fixture.Must(t, got.err)
			equal(t, "calls", len(got.Message.ToolCalls), want)
			req = withResults(req, got.Message)
		}
	})
}

func TestMalformedArgumentsReachTheCallerAndNotTheServer(t *testing.T) {
	eachProvider(t, func(t *testing.T, model string) {
		s := newSite(t, reply{Calls: []call{{Name: "shell", Arguments: `{command: ls`}}}, reply{Text: "Sorry."})
		m := s.open(model)
		got := complete(t.Context(), m, question("Go"))
		fixture.Must(t, got.err)
		mentions(t, got.Message.ToolCalls[0].Arguments, `{command: ls`)
		fixture.Must(t, complete(t.Context(), m, withResults(question("Go"), got.Message)).err)
		mentions(t, s.Requests()[1].Body, "malformed_arguments")
	})
}

func TestACutReplyHasNoCalls(t *testing.T) {
	eachProvider(t, func(t *testing.T, model string) {
		for _, stop := range []string{"length", "refusal"} {
			if stop == "refusal" && model == "ollama/scripted" { // it has no such reason
				continue
			}
			got := newSite(t, reply{Text: "So", Stop: stop, Calls: []call{{Name: "shell", Arguments: `{"command":"rm -r`}}}).ask(model)
			equal(t, "outcome", []any{got.err, got.Stop, got.Message.Text, got.Message.ToolCalls}, []any{nil, stop, "So", "[]"})
		}
	})
}

func TestPassingFailuresAreRetried(t *testing.T) {
	eachProvider(t, func(t *testing.T, model string) {
		partial := []call{{Name: "shell", Arguments: `{"command":"first"}`}}
		for name, failure := range map[string]reply{
			"429":            {Status: 429, Error: "Slow down", RetryAfter: "0"},
			"500":            {Status: 500, Error: "Oops", RetryAfter: "0"},
			"529":            {Status: 529, Error: "Overloaded", RetryAfter: "0"},
			"a proxy's page": {Status: 502, Raw: "<html>Bad Gateway</html>", Type: "text/html", RetryAfter: "Sat, 01 Jan 2000 00:00:00 GMT"},
			"an error event": {Text: "Void", Calls: partial, Error: "Overloaded"},
			"a cut stream":   {Text: "Void", Calls: partial, Cut: true},
		} {
			got := newSite(t, failure, reply{Text: "OK", Calls: []call{{ID: "x", Name: "shell"}}}).ask(model)
			equal(t, name, []any{got.err, len(got.retries), got.streamed, got.Message.Text, got.Message.ToolCalls}, "[<nil> 1 [O K] OK [{x shell {}}]]")
			equal(t, name+" backs off", got.retries[0].Wait > 0, failure.RetryAfter == "")
			mentions(t, got.retries[0].Cause, failure.Error)
		}
	})
}

func TestRetriesAreBounded(t *testing.T) {
	eachProvider(t, func(t *testing.T, model string) {
		s := newSite(t)
		for range 7 {
			s.Add(reply{Status: 529, Error: "Overloaded", RetryAfter: "0"})
		}
		got := s.ask(model)
		equal(t, "outcome", []any{errors.Is(got.err, provider.ErrUnavailable), len(s.Requests())}, "[true 6]")
		mentions(t, got.err, "after 6 attempts", "529", "Overloaded")

		got = newSite(t, reply{Status: 429, RetryAfter: "3600"}).ask(model)
		equal(t, "a long wait", []any{errors.Is(got.err, provider.ErrUnavailable), len(got.retries)}, "[true 0]")
		mentions(t, got.err, "1h0m0s")
	})
}

func TestCancellingEndsAWaitAndAStream(t *testing.T) {
	eachProvider(t, func(t *testing.T, model string) {
		m := newSite(t, reply{Status: 429, RetryAfter: "90"}, reply{Text: "So", Hang: true}).open(model)
		for range 2 {
			ctx, cancel := context.WithCancel(t.Context())
			_, err := m.Complete(ctx, question("Go"), func(d provider.Delta) {
				if cancel(); d.Retry != nil {
					equal(t, "wait", d.Retry.Wait, "1m30s")
				}
			})
			equal(t, "error", err, context.Canceled)
		}
	})
}

// The bodies are in each provider's documented form.
func TestLastingFailuresAreNotRetried(t *testing.T) {
	for _, c := range []struct {
		provider string
		status   int
		body     string
		overflow bool
		want     string
	}{
		{"anthropic", 400, `{"type":"error","error":{"type":"invalid_request_error","message":"prompt is too long: 215000 tokens > 200000 maximum"}}`, true, "215000"},
		{"anthropic", 413, `{"type":"error","error":{"type":"request_too_large","message":"Request exceeds the maximum size"}}`, true, "413"},
		{"anthropic", 401, `{"type":"error","error":{"type":"authentication_error","message":"invalid x-api-key"}}`, false, "ANTHROPIC_API_KEY"},
		{"anthropic", 402, `{"type":"error","error":{"type":"billing_error","message":"No credit"}}`, false, "credit"},
		{"anthropic", 404, `{"type":"error","error":{"type":"not_found_error","message":"model: x"}}`, false, "cordon models anthropic"},
		{"anthropic", 200, "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":\"invalid_request_error\",\"message\":\"Blocked\"}}\n\n", false, "Blocked"},
		{"openai", 400, `{"error":{"message":"Too many.","type":"invalid_request_error","param":"messages","code":"context_length_exceeded"}}`, true, "Too many"},
		{"openai", 400, `{"error":{"code":400,"message":"request (9000 tokens) exceeds the available context size (4096 tokens)","type":"exceed_context_size_error"}}`, true, "4096"},
		{"openai", 400, `{"object":"error","message":"This model's maximum context length is 4096 tokens.","type":"BadRequestError"}`, true, "4096"},
		{"openai", 429, `{"error":{"message":"You exceeded your current quota","type":"insufficient_quota","code":"insufficient_quota"}}`, false, "credit"},
		{"ollama", 500, `{"error":"model requires more system memory (9 GiB) than is available (4 GiB)"}`, false, "agent.context_tokens"},
		{"openai", 403, `{"error":{"message":"Country not supported"}}`, false, "Country not supported"},
		{"openai", 200, "data: {\"error\":{\"code\":400,\"message\":\"Flagged\"}}\n\n", false, "Flagged"},
		{"ollama", 400, `{"error":"the input length exceeds the context length"}`, true, "input length"},
		{"ollama", 400, `{"error":"x does not support tools"}`, false, "does not support tools"},
		{"ollama", 404, `{"error":"model 'x' not found"}`, false, "ollama pull"},
	} {
		got := newSite(t, reply{Status: c.status, Raw: c.body}).ask(c.provider + "/scripted")
		equal(t, c.body, []any{len(got.retries), errors.Is(got.err, provider.ErrContextOverflow), errors.Is(got.err, provider.ErrUnavailable)}, []any{0, c.overflow, false})
		mentions(t, got.err, c.want)
	}
}

func TestAWebPageIsAWrongAddress(t *testing.T) {
	s := newSite(t, reply{Raw: "<html>Welcome</html>", Type: "text/html; charset=utf-8"})
	s.config = "providers.openai.base_url = 'https://llm.example.test/v1'"
	got := s.ask("openai/scripted")
	equal(t, "retries", len(got.retries), 0)
	mentions(t, got.err, "check the address in", "config.toml")
}

func TestARedirectIsNotFollowed(t *testing.T) {
	eachProvider(t, func(t *testing.T, model string) {
		s := newSite(t, reply{Text: "Followed"})
		s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "" {
				http.Redirect(w, r, r.URL.Path+"?again", http.StatusTemporaryRedirect)
			} else {
				s.ServeHTTP(w, r)
			}
		})
		got := s.ask(model)
		equal(t, "outcome", []any{errors.Is(got.err, policy.ErrNetworkRefused), len(got.retries), len(s.All())}, "[true 0 0]")
	})
}

func TestSilenceEndsATurn(t *testing.T) {
	eachProvider(t, func(t *testing.T, model string) {
		s := newSite(t, reply{Text: "So", Hang: true})
		s.silence = time.Second
		got := s.ask(model)
		equal(t, "outcome", []any{errors.Is(got.err, provider.ErrUnavailable), len(got.retries)}, "[true 0]")
		mentions(t, got.err, "sent nothing for 1s")
	})
}

func TestMissingUsageIsEstimated(t *testing.T) {
	eachProvider(t, func(t *testing.T, model string) {
		got := complete(t.Context(), newSite(t, reply{Text: strings.Repeat("word", 100), Input: -1}).open(model), question(strings.Repeat("word", 1000)))
		if u := got.Usage; !u.Estimated || u.InputTokens < 1000 || u.OutputTokens < 100 || u.Total() > 1500 {
			t.Fatalf("usage is %+v, with the error %v", u, got.err)
		}
	})
}

func TestLimitOnAReply(t *testing.T) {
	eachProvider(t, func(t *testing.T, model string) {
		arguments := `{"command":"` + strings.Repeat("x", 17<<20) + `"}`
		got := newSite(t, reply{Calls: []call{{Name: "shell", Arguments: arguments}}}).ask(model)
		fixture.Must(t, got.err)
		equal(t, "arguments are whole", got.Message.ToolCalls[0].Arguments == arguments, true)
		for _, large := range []reply{{Text: strings.Repeat("x", provider.MaxReply+1)}, {Raw: strings.Repeat("x", provider.MaxReply+1)}} {
			got = newSite(t, large).ask(model)
			equal(t, "outcome", []any{errors.Is(got.err, provider.ErrReplyTooLarge), len(got.retries)}, "[true 0]")
			mentions(t, got.err, "32 MiB")
		}
	})
}
