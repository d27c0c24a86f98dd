package exchange

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/gjson"

	"cordon/internal/egress"
	"cordon/internal/provider"
)

const maxMessage = 500 // characters of a server's own words

// ErrKeyRefused means that the service wants a key, or another one.
var ErrKeyRefused = errors.New("the key was refused")

// EventError is the JSON of an error that came in a stream, after a status of success.
type EventError string

func (e EventError) Error() string { return "an error event" }

// Service is what an explanation of a failure needs to know.
type Service struct {
	Origin string
	Local  bool                // someone at hand runs it, so waiting for it to come up is no use
	Redact func(string) string // takes keys out of a text
	// What the user can do about a wrong address, a refused key and an unknown model.
	AddressFix, KeyFix, ModelFix string
}

// failure has no Unwrap, since its cause may hold a key.
type failure struct {
	text    string
	kind    error
	passing bool
	status  int           // of the server's answer, if there was one
	wait    time.Duration // negative if the server names none
}

func (f *failure) Error() string        { return f.text }
func (f *failure) Is(target error) bool { return target == f.kind }

// Explain gives a client's error the form that Complete does.
func (s Service) Explain(err error) error {
	if err == nil {
		return nil
	}
	return s.judge(err)
}

func (s Service) judge(err error) *failure {
	f := &failure{text: err.Error(), wait: -1}
	if answer, ok := errors.AsType[*egress.APIError](err); ok {
		f.text, f.wait = answer.Error(), answer.RetryAfter
		s.judgeAnswer(f, answer.Status, string(answer.Body))
	} else if event, ok := errors.AsType[EventError](err); ok {
		f.text = s.Origin + " broke off its reply"
		s.judgeAnswer(f, eventStatus(string(event)), string(event))
	} else {
		s.judgeOther(f, err)
	}
	f.text = s.Redact(f.text)
	return f
}

func (s Service) judgeOther(f *failure, err error) {
	switch {
	case errors.Is(err, egress.ErrRefused):
		f.kind = egress.ErrRefused
	case errors.Is(err, provider.ErrReplyTooLarge), errors.Is(err, bufio.ErrTooLong), errors.Is(err, egress.ErrTooLarge):
		f.kind = provider.ErrReplyTooLarge
		f.text = fmt.Sprintf("%s: %v; ask for the work in smaller parts", s.Origin, f.kind)
	case errors.Is(err, egress.ErrSilent):
		f.kind = provider.ErrUnavailable
	case errors.Is(err, syscall.ECONNREFUSED) && s.Local:
		f.kind, f.text = provider.ErrUnavailable, fmt.Sprintf("nothing listens at %s; start the server, or %s", s.Origin, s.AddressFix)
	default:
		if f.passing = true; !strings.Contains(f.text, s.Origin) {
			f.text = fmt.Sprintf("read the answer of %s: %s", s.Origin, s.clip(f.text))
		}
	}
}

// overflowPhrases are how servers say that a request is too long. Few have a code for it.
var overflowPhrases = []string{
	"prompt is too long", "exceed context limit", "request_too_large", // Anthropic
	"context_length_exceeded", "maximum context length", "exceeds the context window", // OpenAI, vLLM and gateways
	"exceed_context_size", "context size has been exceeded", // llama.cpp
	"exceeds the context length", "longer than the context length", // Ollama
	"greater than the context length", // LM Studio
}

func (s Service) judgeAnswer(f *failure, status int, body string) {
	f.status = status
	says := func(phrase string) bool { return strings.Contains(strings.ToLower(body), phrase) }
	if status == 401 { // its text tends to quote a part of the key
		f.kind, f.text = ErrKeyRefused, f.text+"; "+s.KeyFix
		return
	}
	if message := s.clip(messageOf(body)); message != "" {
		f.text += ": " + message
	}
	switch {
	case status == 413, status != 429 && slices.ContainsFunc(overflowPhrases, says):
		f.kind = provider.ErrContextOverflow
		f.text = fmt.Sprintf("%v: %s", f.kind, f.text)
	case status == 402, says("insufficient_quota"): // the latter comes as 429, but does not pass
		f.text += "; check the account's credit"
	case says("requires more system memory"): // Ollama's comes as 500, and its context takes much of that memory
		f.text += "; lower agent.context_tokens, or choose a smaller model"
	case status == 429, status >= 500:
		f.passing = true
	case status == 404 && says("model"):
		f.text += "; " + s.ModelFix
	case status == 404, status == 405:
		f.text += "; " + s.AddressFix
	case status == 200:
		f.text += "; that is not the provider's kind of answer, so " + s.AddressFix
	}
}

// messageOf finds the words in any provider's error. A web page has none worth showing.
func messageOf(body string) string {
	if !gjson.Valid(body) {
		if strings.HasPrefix(strings.TrimSpace(body), "<") {
			return ""
		}
		return body
	}
	for _, path := range []string{"error.message", "0.error.message", "error", "message", "detail"} {
		if found := gjson.Get(body, path); found.Exists() {
			return found.String()
		}
	}
	return ""
}

// eventStatus is the status that an error would have had if it had come before the stream.
func eventStatus(event string) int {
	if code := gjson.Get(event, "error.code").Int(); code >= 400 && code < 600 {
		return int(code)
	}
	final := map[string]int{"invalid_request_error": 400, "authentication_error": 401, "billing_error": 402, "permission_error": 403, "not_found_error": 404}
	return cmp.Or(final[gjson.Get(event, "error.type").String()], 500)
}

// clip redacts first, or a key could be cut in two and its start be kept.
func (s Service) clip(text string) string {
	text = fmt.Sprintf("%.*s", maxMessage, s.Redact(text))
	return strings.TrimSuffix(strings.Join(strings.Fields(text), " "), ".")
}
