package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"cordon/internal/conversation"
	"cordon/internal/home"
	"cordon/internal/journal"
	"cordon/internal/provider"
	"cordon/internal/testenv/fixture"
	"cordon/internal/tools"
)

type modelFunc func(provider.Request, func(provider.Delta)) (provider.Reply, error)

func (f modelFunc) Complete(_ context.Context, r provider.Request, onDelta func(provider.Delta)) (provider.Reply, error) {
	return f(r, onDelta)
}

// rig is an Agent with a real store, and a model and tools that the test plays.
type rig struct {
	*Agent
	t     testing.TB
	store conversation.Store

	replies  []provider.Reply
	requests []provider.Request
	ran      []string // each call's name and arguments
	events   []Event
	facts    journal.Facts
	tool     func(tools.Request) (tools.Result, error)
	lack     string
}

func newRig(t testing.TB, replies ...provider.Reply) *rig {
	h, err := home.At(t.TempDir())
	fixture.Must(t, err)
	store := conversation.Store{Home: h}
	return rigFor(t, store, store.New("/w"), replies)
}

func rigFor(t testing.TB, store conversation.Store, c *conversation.Conversation, replies []provider.Reply) *rig {
	r := &rig{t: t, store: store, replies: replies}
	r.Agent = New(Config{
		Model: Model{modelFunc(r.reply), "main", 100_000}, Tools: fakeTools{r}, Conversation: c, MaxRequests: 100, MaxTokens: 1 << 40,
		Emit: func(e Event) { r.events = append(r.events, e) },
		Journal: func(_ context.Context, _ string, do func(*journal.Facts) error) (string, error) {
			return "receipt", do(&r.facts)
		},
	})
	return r
}

// resume is another process that loads what is on disk now.
func (r *rig) resume(replies ...provider.Reply) *rig {
	c, err := r.store.Load(r.Conversation.ID)
	fixture.Must(r.t, err)
	return rigFor(r.t, r.store, c, replies)
}

func (r *rig) reply(request provider.Request, _ func(provider.Delta)) (provider.Reply, error) {
	fixture.Must(r.t, wellFormed(request.Messages))
	if r.requests = append(r.requests, request); len(r.replies) == 0 {
		return provider.Reply{}, errors.New("the script has ended")
	}
	reply := r.replies[0]
	r.replies = r.replies[1:]
	return reply, nil
}

// wellFormed is what providers demand of a history.
func wellFormed(messages []provider.Message) error {
	if len(messages) == 0 || messages[0].Role != provider.User || messages[len(messages)-1].Role == provider.Assistant {
		return errors.New("the history does not begin with the user, or ends with the model")
	}
	var open []provider.ToolCall
	for _, m := range messages {
		if m.Role != provider.Tool && len(open) > 0 || m.Text == "" && len(m.ToolCalls)+len(m.ToolResults) == 0 {
			return fmt.Errorf("an empty message, or calls with no result: %v", open)
		}
		for _, result := range m.ToolResults {
			if len(open) == 0 || open[0].ID != result.CallID {
				return fmt.Errorf("result %s has no call", result.CallID)
			}
			open = open[1:]
		}
		open = append(open, m.ToolCalls...)
	}
	if len(open) > 0 {
		return fmt.Errorf("calls with no result: %v", open)
	}
	return nil
}

type fakeTools struct{ *rig }

func (fakeTools) Tools() []tools.Tool {
	return []tools.Tool{{Spec: tools.Spec{Name: "read", ReadOnly: true}}, {Spec: tools.Spec{Name: "edit"}}, {Spec: tools.Spec{Name: "test"}}}
}

func (f fakeTools) Call(_ context.Context, request tools.Request) (tools.Result, error) {
	if f.ran = append(f.ran, request.Name+string(request.Arguments)); f.tool != nil {
		return f.tool(request)
	}
	return tools.Result{Text: "ok", Failed: request.Name == "test"}, nil
}

func (f fakeTools) State() tools.State { return tools.State{Stage: fmt.Sprint(len(f.ran))} }

func (f fakeTools) Standing(context.Context) (tools.Standing, error) {
	if f.lack != "" {
		return tools.Standing{Status: tools.Unverified, Failing: []string{f.lack}}, nil
	}
	return tools.Standing{Status: tools.Passed}, nil
}

func says(text string, stop provider.Stop) provider.Reply {
	return provider.Reply{Message: provider.Message{Role: provider.Assistant, Text: text}, Stop: stop, Usage: provider.Usage{InputTokens: 90, OutputTokens: 10}}
}

func answers(text string) provider.Reply { return says(text, provider.StopEnd) }

// calls takes each call as its name, with any arguments after a space.
func calls(each ...string) provider.Reply {
	reply := says("", provider.StopToolCalls)
	for i, call := range each {
		name, arguments, _ := strings.Cut(call, " ")
		reply.Message.ToolCalls = append(reply.Message.ToolCalls, provider.ToolCall{ID: fmt.Sprint(name, i), Name: name, Arguments: arguments})
	}
	return reply
}

// expect runs a turn, and checks its outcome and a part of its error.
func (r *rig) expect(ctx context.Context, task string, outcome conversation.Outcome, failure string) Result {
	r.t.Helper()
	result, err := r.Turn(ctx, task)
	if result.Outcome != outcome || (err == nil) != (failure == "") || err != nil && !strings.Contains(err.Error(), failure) {
		r.t.Fatalf("got %s, %v; want %s, %q", result.Outcome, err, outcome, failure)
	}
	return result
}

// sent is the last request, as text.
func (r *rig) sent() string { return fmt.Sprint(r.requests[len(r.requests)-1].Messages) }

func (r *rig) tagged(tag journal.Tag) bool {
	return slices.ContainsFunc(r.facts.Findings, func(f journal.Finding) bool { return f.Tag == tag })
}
