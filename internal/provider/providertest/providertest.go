// Package providertest is a model server that follows a script, in the wire formats of all three providers.
//
//	server := providertest.Start(t, providertest.Reply{Text: "Hello"})
//	t.Setenv("OPENAI_BASE_URL", server.URL+"/v1")
//
// Like a real provider, it refuses a history in which a tool call has no result.
package providertest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Reply answers one request for a completion.
type Reply struct {
	// Embedding makes it answer the next request for embeddings instead, with Status, Hang or Raw.
	// Without such a reply, those get the vectors of Server.Embed.
	Embedding bool `json:"embedding"`

	// When keeps the reply for a request whose body matches this pattern, so that concurrent conversations can share a script.
	When string `json:"when"`
	// Together holds the reply back until that many requests have been open at once.
	Together int `json:"together"`

	// Expect and Reject are patterns that the request's body must and must not match.
	// Otherwise, and when the script has run out, the answer is a 400 that says so.
	Expect string `json:"expect"`
	Reject string `json:"reject"`

	Thinking string `json:"thinking"`
	Text     string `json:"text"`
	Calls    []Call `json:"calls"`
	Stop     string `json:"stop"`          // "length" or "refusal"; by default the natural one
	Input    int    `json:"input_tokens"`  // by default a quarter of the request's bytes; negative for no usage
	Output   int    `json:"output_tokens"` // by default 10

	Status     int    `json:"status"` // answers with this status and Error instead
	Error      string `json:"error"`  // without Status, an error event after the content
	RetryAfter string `json:"retry_after"`
	Cut        bool   `json:"cut"`  // the stream ends after the content
	Hang       bool   `json:"hang"` // the stream stalls after the content, until the client leaves

	Raw  string `json:"raw"`  // the whole body instead
	Type string `json:"type"` // its content type, if not the usual one
}

// Call is a tool call of a Reply.
type Call struct {
	ID        string `json:"id"` // by default a new one; "-" for none
	Name      string `json:"name"`
	Arguments any    `json:"arguments"` // a string is sent as it is, and so may be malformed
}

// Request is what the server was sent.
type Request struct {
	Method, Path string
	Header       http.Header
	Body         string
}

// Model is one that the server lists.
type Model struct {
	Name          string
	ContextTokens int
	RemoteHost    string
}

// Server is an http.Handler. It answers for any model's name, but for Ollama one that starts with "missing".
type Server struct {
	URL    string // set by Start
	Models []Model
	Key    string    // if set, the key that requests to OpenAI and Anthropic must carry
	Log    io.Writer // if set, gets the body of each request for a completion, on one line

	Embed    func(text string) []float32 // BagOfWords by default; nil refuses the request with a 400
	EmbedLog io.Writer                   // if set, gets the body of each request for embeddings, on one line

	mu       sync.Mutex
	replies  []Reply
	faults   []Reply // for requests for embeddings
	requests []Request
	calls    int

	open, peak int // requests for a completion
}

// New returns a Server that is not listening.
func New(replies ...Reply) *Server {
	s := &Server{Models: []Model{{Name: "scripted", ContextTokens: 131072}, {Name: "relayed", RemoteHost: "https://cloud.example.test"}}}
	s.Add(replies...)
	return s
}

// Start returns a Server on loopback, which ends with the test.
func Start(t testing.TB, replies ...Reply) *Server {
	s := New(replies...)
	t.Cleanup(s.listen())
	return s
}

func (s *Server) listen() (stop func()) {
	server := httptest.NewServer(s)
	s.URL = server.URL
	return func() {
		server.CloseClientConnections()
		server.Close()
	}
}

// Add extends the script.
func (s *Server) Add(replies ...Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, reply := range replies {
		if reply.Embedding {
			s.faults = append(s.faults, reply)
		} else {
			s.replies = append(s.replies, reply)
		}
	}
}

// All returns every request so far.
func (s *Server) All() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Requests returns the requests for a completion so far.
func (s *Server) Requests() []Request {
	return slices.DeleteFunc(s.All(), func(r Request) bool { return formats[r.Path] == nil })
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body)
	body, path := string(data), r.URL.Path
	s.mu.Lock()
	s.requests = append(s.requests, Request{r.Method, path, r.Header, body})
	s.mu.Unlock()

	key := r.Header.Get("X-Api-Key") + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	switch format := formats[path]; {
	case s.Key != "" && key != s.Key && strings.HasPrefix(path, "/v1/"):
		fail(w, path, http.StatusUnauthorized, "Incorrect API key provided: "+key)
	case format != nil:
		reply := s.next(r, body)
		s.gather(r.Context(), reply.Together)
		answer(w, r, format, reply)
	case embeds(path):
		s.embed(w, r, body)
	default:
		s.describe(w, path, body)
	}
}

// gather counts a request as open until n have been.
func (s *Server) gather(ctx context.Context, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open++
	for s.peak = max(s.peak, s.open); s.peak < n && ctx.Err() == nil; {
		s.mu.Unlock()
		time.Sleep(time.Millisecond)
		s.mu.Lock()
	}
	s.open--
}

// next takes a reply from the script, and fills in its defaults.
func (s *Server) next(r *http.Request, body string) Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Log != nil {
		fmt.Fprintln(s.Log, strings.TrimSpace(body))
	}
	refuse := func(why string) Reply { return Reply{Status: http.StatusBadRequest, Error: why} }
	i := slices.IndexFunc(s.replies, func(reply Reply) bool { return regexp.MustCompile(reply.When).MatchString(body) })
	if fault := check(r, body); fault != "" {
		return refuse(fault)
	} else if i < 0 {
		return refuse("the script has no more replies")
	}
	reply := s.replies[i]
	s.replies = slices.Delete(s.replies, i, i+1)
	if !regexp.MustCompile(reply.Expect).MatchString(body) {
		return refuse("the request does not match " + reply.Expect)
	} else if reply.Reject != "" && regexp.MustCompile(reply.Reject).MatchString(body) {
		return refuse("the request matches " + reply.Reject)
	}
	if reply.Input == 0 {
		reply.Input = len(body) / 4
	}
	if reply.Output == 0 {
		reply.Output = 10
	}
	reply.Calls = slices.Clone(reply.Calls)
	for i, call := range reply.Calls {
		if s.calls++; call.ID == "" {
			reply.Calls[i].ID = fmt.Sprintf("call_%d", s.calls)
		} else if call.ID == "-" {
			reply.Calls[i].ID = ""
		}
	}
	return reply
}

func (c Call) arguments() string {
	if text, ok := c.Arguments.(string); ok || c.Arguments == nil {
		return text
	}
	text, _ := json.Marshal(c.Arguments)
	return string(text)
}
