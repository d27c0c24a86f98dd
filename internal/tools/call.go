package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"cordon/internal/journal"
	"cordon/internal/provider"
	"cordon/internal/shield"
	"cordon/runner"
)

// Request is one call of a model.
type Request struct {
	Name      string
	Arguments []byte               // as the model wrote them
	User      *User                // instead of the session's
	Progress  func(message string) // may be nil
	// SaveState, if set, is called before a write, so that State outlives a crash during it. With an error, nothing is written.
	SaveState func() error
	// Spend, if set, counts the tokens of a model that the tool uses as the caller's own, and returns how many are left.
	Spend func(provider.Usage) (left int64)
	// Refusal, if set, is why the caller will not have it run. It is recorded like any denial.
	Refusal error
}

// Result is what the model is told, once Shield has seen it.
type Result struct {
	Text     string          `json:"text"`           // with the notices at its end
	Data     json.RawMessage `json:"data,omitempty"` // fits the tool's Output schema; nil after an error, or if withheld
	Failed   bool            `json:"failed"`
	Outcome  journal.Outcome `json:"outcome"`
	Receipt  string          `json:"receipt"`
	Notices  []string        `json:"notices,omitempty"` // what the user should know too
	Withheld bool            `json:"withheld,omitempty"`
	Unasked  bool            `json:"unasked,omitempty"` // it needed the user's word, and there was nobody to ask
}

// ErrUncertain means that the journal could not take a call or its outcome. The turn must stop.
var ErrUncertain = errors.New("the outcome is uncertain")

// Call is one call in progress.
type Call struct {
	Runner  *runner.Runner // its records name this call, and its notices go into the result
	Setting *runner.Setting

	session    *Session
	request    Request
	user       User
	facts      journal.Call
	unanswered bool           // the user's word was needed, and not given
	granted    string         // the reason of a command rule, for which the user has just given their word
	ended      func()         // tells the checkpoint, if the call may write
	uncut      []string       // output that the result has only a part of
	record     journal.Record // the latest; it has no id until the call is in the journal

	mu      sync.Mutex
	notices []string
}

// Call runs one tool. Whatever goes wrong with it is in the Result, for the model.
// The only error is ErrUncertain, which comes with a Result too.
func (s *Session) Call(ctx context.Context, request Request) (Result, error) {
	c := &Call{session: s, request: request, user: s.config.User, facts: journal.Call{Tool: unknownTool, Mode: string(s.mode)}}
	if request.User != nil {
		c.user = *request.User
	}
	r, err := s.current()
	err = cmp.Or(err, request.Refusal)
	c.Runner = r.For(runner.Caller{Call: &c.facts, Notify: c.Notify, Confirm: func(question string) bool { return c.confirm(ctx, question) }})
	c.Setting, _ = r.Setting() // Open or current has read it

	var output Output
	if i := slices.IndexFunc(s.config.Tools, func(t Tool) bool { return t.Name == request.Name }); i < 0 {
		err = fmt.Errorf("there is no tool %.80q; the tools are %s", request.Name, s.names())
	} else if c.facts.Tool = request.Name; err == nil {
		output, err = s.config.Tools[i].run(ctx, c, request.Arguments)
	}
	if c.ended != nil {
		c.ended()
	}
	if c.record.ID == "" { // it ended before it could do anything
		failure := err
		err = c.perform(ctx, failure, func(*journal.Record) error { return failure })
	}
	result := c.result(output, err)
	if runner.IsUnrecorded(err) {
		return result, fmt.Errorf("%w: %s: %w; look at the workspace and `cordon operations` before you go on", ErrUncertain, c.facts.Tool, err)
	}
	return result, nil
}

// unknownTool stands in the journal for a name that the model made up.
const unknownTool = "unknown_tool"

// Act applies the mode, takes the checkpoint if this is the first write, and journals the call around do.
// A tool calls it once. An error of do that is Denied is recorded as such.
func (c *Call) Act(ctx context.Context, a Action, do func() error) error {
	return c.act(ctx, a, func(*journal.Record) error { return do() })
}

func (c *Call) act(ctx context.Context, a Action, do func(*journal.Record) error) error {
	if err := c.prepare(ctx, a); err != nil {
		return err
	}
	return c.perform(ctx, nil, do)
}

func (c *Call) prepare(ctx context.Context, a Action) error {
	if err := c.Permit(ctx, a); err != nil {
		return err
	}
	if c.facts.Approved { // which may have taken long
		if now, err := c.Runner.Reload(c.Setting); err != nil || now.Digest() != c.Setting.Policy.Digest() {
			return Denied("policy changed while the user was asked; make the call again")
		}
	}
	if a.Effect != Edits && a.Effect != WritesGit {
		return nil
	}
	return c.session.beforeWrite(ctx, c)
}

// perform records a refusal, if failure is one, and otherwise do.
func (c *Call) perform(ctx context.Context, failure error, do func(*journal.Record) error) (err error) {
	op := runner.HostOperation{
		Kind: c.facts.Tool, Args: []string{c.request.Name, string(c.request.Arguments)},
		Facts: journal.Facts{Session: c.session.ID(), Stage: c.Stage()},
	}
	if runner.IsRefusal(failure) {
		op.Refusal = failure
	}
	if c.unanswered {
		op.Facts.Note(journal.TagEscalation, "it needed the user's word, which was not given")
	}
	c.record, err = c.Runner.Perform(ctx, c.Setting, op, func(record *journal.Record) error {
		c.record = *record
		return do(record)
	})
	return err
}

// confirm passes on a question that a step raises.
func (c *Call) confirm(ctx context.Context, question string) bool {
	if c.granted != "" && strings.HasPrefix(question, c.granted) {
		return true
	}
	return c.Permit(ctx, Action{Summary: question, Ask: "policy needs your word"}) == nil
}

// Receipt is the id of the call's record, once Act has begun.
func (c *Call) Receipt() string { return c.record.ID }

// Stage is the id of the stage that the session works on, or "".
func (c *Call) Stage() string { return c.session.stage }

// Session is the id that the session's records share.
func (c *Call) Session() string { return c.session.ID() }

// Mode is the session's.
func (c *Call) Mode() Mode { return c.session.mode }

// Secrets are those of the session's Config.
func (c *Call) Secrets() []string { return c.session.config.Secrets }

// Screen is Shield as policy sets it. Every result passes it without the tool's doing.
func (c *Call) Screen() *shield.Screen { return c.session.screen(c.Setting.Policy) }

// Notify adds a line to the result, for the model and the user.
func (c *Call) Notify(notice string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.notices, notice) {
		c.notices = append(c.notices, notice)
	}
}

// Spend is that of the Request. One goroutine may call it at a time.
func (c *Call) Spend(used provider.Usage) (left int64) {
	if c.request.Spend == nil {
		return math.MaxInt64
	}
	return c.request.Spend(used)
}

// User is the way to the person behind this call.
func (c *Call) User() User { return c.user }

// Progress says what long work is doing. It does not pass Shield, so it holds no output.
func (c *Call) Progress(message string) {
	if c.request.Progress != nil {
		c.request.Progress(message)
	}
}

func (c *Call) result(output Output, err error) Result {
	c.mu.Lock()
	defer c.mu.Unlock()
	result := Result{Failed: err != nil, Outcome: c.record.Outcome, Receipt: c.record.ID, Notices: slices.Clone(c.notices)}
	result.Unasked = c.unanswered && c.user.Approve == nil
	if err == nil {
		result.Text, result.Failed = output.Text(), Failed(output)
		result.Data, _ = json.Marshal(output) // its type has a schema
	} else if result.Text = err.Error(); runner.IsUnrecorded(err) {
		result.Text, result.Outcome = ErrUncertain.Error()+": "+result.Text, journal.Unknown
	}
	for _, notice := range result.Notices {
		result.Text = endLine(result.Text) + noticePrefix + notice
	}
	return screened(c.Screen(), result, c.uncut...)
}

const noticePrefix = "cordon: "

func endLine(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}
