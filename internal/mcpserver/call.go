package mcpserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"cordon/internal/termtext"
	"cordon/internal/tools"
)

const (
	heartbeat     = time.Second
	answerTimeout = 15 * time.Minute
	approvalKey   = "approval"

	firstWithRetries = "2026-07-28"
)

// call outlives a request: the protocol asks the user by ending the request, and having the client send it again.
type call struct {
	name      string
	cancel    context.CancelFunc
	began     time.Time
	doing     atomic.Pointer[string]
	questions chan question
	done      chan *mcp.CallToolResult
	answer    chan<- bool // of the open question
}

type question struct {
	tools.Approval
	state string
}

func (s *server) handle(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	c, err := s.resume(request.Params)
	if c == nil && err == nil {
		c, err = s.start(request)
	}
	if err != nil {
		return failure(err.Error()), nil // a result reaches the model, and an error may not
	}
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		select {
		case result := <-c.done:
			return result, nil
		case q := <-c.questions:
			// For an older client the SDK asks within this request. If that fails or is cancelled, no answer will come.
			if request.ProtocolVersion() < firstWithRetries {
				context.AfterFunc(ctx, c.cancel)
			}
			return ask(q), nil
		case <-ctx.Done():
			c.cancel()
			return <-c.done, nil
		case <-ticker.C:
			if token := request.Params.GetProgressToken(); token != nil {
				// It also keeps a client from giving up on a long command. If it is lost, so will the result be.
				_ = request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
					ProgressToken: token, Progress: time.Since(c.began).Seconds(), Message: *c.doing.Load(),
				})
			}
		}
	}
}

// recordUnknown journals a call of a tool that does not exist, which the SDK then answers.
func (s *server) recordUnknown(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		if r, is := request.(*mcp.CallToolRequest); is && r.Params != nil && !slices.ContainsFunc(s.session.Tools(), func(t tools.Tool) bool { return t.Name == r.Params.Name }) {
			if c, err := s.start(r); err == nil {
				<-c.done
			}
		}
		return next(ctx, method, request)
	}
}

func (s *server) start(request *mcp.CallToolRequest) (*call, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var refusal error
	if s.closed {
		return nil, errors.New("the server is shutting down")
	} else if s.running >= mostCalls {
		refusal = tools.Denied("the limit of %d calls at once is reached; let some end", mostCalls)
	}
	ctx, cancel := context.WithCancel(s.ctx)
	c := &call{name: request.Params.Name, cancel: cancel, began: time.Now(), questions: make(chan question), done: make(chan *mcp.CallToolResult, 1)}
	progress := func(message string) { c.doing.Store(&message) }
	progress(c.name + " is running")
	user := tools.User{}
	if can := request.ClientCapabilities(); can != nil && can.Elicitation != nil && (can.Elicitation.Form != nil || can.Elicitation.URL == nil) {
		user.Approve = func(ctx context.Context, a tools.Approval) (bool, error) { return s.approve(ctx, c, a) }
	}
	s.running++
	s.idle.Go(func() {
		defer cancel()
		result, err := s.session.Call(ctx, tools.Request{Name: c.name, Arguments: request.Params.Arguments, User: &user, Progress: progress, Refusal: refusal})
		if err != nil {
			s.notify(err.Error())
			result.Text += "\nStop here, and tell the user."
		}
		s.mu.Lock()
		s.running--
		s.mu.Unlock()
		c.done <- convert(result)
	})
	return c, nil
}

// approve parks the call until the client comes back with the user's answer.
func (s *server) approve(ctx context.Context, c *call, a tools.Approval) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	state, answer := rand.Text(), make(chan bool, 1)
	s.mu.Lock()
	s.parked[state], c.answer = c, answer
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.parked, state)
	}()
	for questions := c.questions; ; questions = nil {
		select {
		case questions <- question{Approval: a, state: state}:
		case agreed := <-answer:
			return agreed, nil
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

// resume returns nil for a new call. An answer goes to the call that asked, whatever arguments come with it.
func (s *server) resume(params *mcp.CallToolParamsRaw) (*call, error) {
	if params.RequestState == "" {
		return nil, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.parked[params.RequestState]
	if c == nil || c.name != params.Name {
		return nil, errors.New("denied: that question is no longer open; make the call again")
	}
	delete(s.parked, params.RequestState)
	reply, _ := params.InputResponses[approvalKey].(*mcp.ElicitResult)
	c.answer <- reply != nil && reply.Action == "accept" && reply.Content["approve"] == true
	return c, nil
}

// ask wants a yes as well as the form: some clients accept an empty form unasked.
func ask(q question) *mcp.CallToolResult {
	message := fmt.Sprintf("Cordon asks: %s (%s)\n\n%s", termtext.Line(q.Summary), termtext.Line(q.Reason), termtext.Lines(q.Detail))
	return &mcp.CallToolResult{RequestState: q.state, InputRequests: mcp.InputRequestMap{approvalKey: &mcp.ElicitParams{
		Message: message, RequestedSchema: &jsonschema.Schema{
			Type: "object", Required: []string{"approve"}, Properties: map[string]*jsonschema.Schema{"approve": {Type: "boolean", Title: "Allow this once"}},
		},
	}}}
}

func failure(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

func convert(r tools.Result) *mcp.CallToolResult {
	result := failure(r.Text)
	// A client refuses a success that lacks the structure which the tool declares.
	if result.IsError = r.Failed || r.Data == nil; r.Data != nil {
		result.StructuredContent = r.Data
	}
	result.Meta = mcp.Meta{"cordon/receipt": r.Receipt, "cordon/outcome": r.Outcome}
	return result
}
