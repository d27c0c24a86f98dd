// Package doccapture has a read-only worker propose changes to Markdown pages, and writes them if its citations hold.
//
// The host keeps its own snapshot of all that the worker is shown, and judges the proposal by those alone.
// It checks where a quotation stands, and not whether a claim follows from it: the diff is for a person to review.
package doccapture

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"cordon/internal/agent"
	"cordon/internal/agentrun"
	"cordon/internal/conversation"
	"cordon/internal/journal"
	"cordon/internal/provider"
	"cordon/internal/provider/models"
	"cordon/internal/reason"
	"cordon/internal/shield"
	"cordon/internal/tools"
	"cordon/policy"
	"cordon/runner"
)

// NeedsWord is the reason when only the user's word is missing.
const NeedsWord reason.Code = "docs_needs_word"

const (
	codeDenied      reason.Code = "docs_denied"
	codeExcluded    reason.Code = "docs_path_excluded"
	codeScope       reason.Code = "docs_out_of_scope"
	codeCall        reason.Code = "docs_call_invalid"
	codeBudget      reason.Code = "docs_over_budget"
	codeMalformed   reason.Code = "docs_proposal_malformed"
	codeCitation    reason.Code = "docs_citation_invalid"
	codeReplacement reason.Code = "docs_replacement_invalid"
	codeContent     reason.Code = "docs_content_unsafe"
	codeDestination reason.Code = "docs_destination_invalid"
	codeExists      reason.Code = "docs_page_exists"
	codeStale       reason.Code = "docs_source_changed"
)

const (
	kind     = "docs_capture" // of the worker's record
	tryAgain = "try again, or choose another model"
)

// Options describe a capture. Its mode, its model and its limits are those of the Runner's policy.
type Options struct {
	Runner       *runner.Runner
	Conversation *conversation.Conversation // may be nil
	LastTurn     bool                       // only that turn's files count
	Paths        []string                   // from the current directory
	Stage        string                     // as in tools.Config
	Session      string                     // a new one by default
	Spent        int64                      // of agent.max_tokens
	DryRun       bool
	User         tools.User

	Notify, Progress func(string)
}

// Result is what a capture came to, even if it failed. Its texts come from a model.
type Result struct {
	Pages          []Page    `json:"pages,omitempty"`
	Diff           string    `json:"diff,omitempty"`
	Findings       []Finding `json:"findings,omitempty"`
	Unresolved     []string  `json:"unresolved,omitempty"`
	Qualifications []string  `json:"qualifications,omitempty"`
	Read           []string  `json:"read,omitempty"`

	Model  string         `json:"model,omitempty"`
	Usage  provider.Usage `json:"usage"`
	Budget Budget         `json:"budget"`

	Session    string `json:"session,omitempty"`
	Receipt    string `json:"receipt,omitempty"` // of the write, or else of the worker
	Stage      string `json:"stage,omitempty"`
	Checkpoint string `json:"checkpoint,omitempty"`

	Reason reason.Code `json:"reason,omitempty"`
	Error  string      `json:"error,omitempty"`
}

// Budget says how the limits were used.
type Budget struct {
	Requests     int `json:"requests"`
	FirstRequest int `json:"first_request_bytes"`
	Omitted      int `json:"omitted_files"` // from the first request
	Refusals     int `json:"capacity_refusals"`
}

type capture struct {
	Options
	setting *runner.Setting
	limits  policy.Docs
	secrets []string
	screen  *shield.Screen
	entries []conversation.Entry
	scope   *scope
	sources map[string]source
	result  *Result
}

// Run captures. Unless it fails between two writes, it writes every page or none.
func Run(ctx context.Context, o Options) (result Result, err error) {
	c := &capture{Options: o, sources: map[string]source{}, result: &result}
	if err = c.run(ctx); err != nil {
		result.Reason, result.Error = reason.Of(err), err.Error()
	}
	return result, err
}

func (c *capture) run(ctx context.Context) (err error) {
	if c.setting, err = c.Runner.Setting(); err != nil {
		return err
	}
	p := c.setting.Policy
	switch mode := tools.Mode(p.Agent.Mode); {
	case mode == "":
		return codeDenied.Errorf("the usual mode is not allowed; choose one of %v with --mode", p.AllowedModes)
	case c.DryRun:
	case mode == tools.Plan:
		return codeDenied.Errorf("plan mode is read-only; see the proposal with `cordon docs capture --dry-run`")
	case mode == tools.Suggest && c.User.Approve == nil:
		return NeedsWord.Errorf("suggest mode asks for each change, and there is nobody to ask; run `cordon docs capture` with --yes or --dry-run")
	}
	providers, err := models.New(models.For(c.Runner, c.setting, c.Notify))
	if err != nil {
		return err
	}
	defer providers.Close()
	model, err := c.model(ctx, providers)
	if err != nil {
		return err
	}
	c.limits, c.secrets, c.result.Model = p.Docs, providers.Secrets(), model.Name
	c.screen = shield.New(policy.Shield{Mode: p.Shield.Mode, BlockCredentials: true}, c.secrets...)
	if c.Stage != "" {
		if c.result.Stage, err = c.Runner.OpenStage(ctx, c.Stage); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.dropUnusedStage(ctx)) }()
	}
	if err := c.propose(ctx, model); err != nil || len(c.result.Pages) == 0 {
		return err
	}
	r, err := c.reader(ctx, c.Runner.Files)
	if err != nil {
		return err
	}
	_, err = c.recheck(ctx, r) // so that nobody is asked in vain
	r.Close()
	if c.result.Diff = diff(c.result.Pages); err != nil || c.DryRun {
		return err
	}
	return c.write(ctx)
}

// dropUnusedStage leaves no new, empty stage, which `cordon stage apply` would take in place of an earlier one.
func (c *capture) dropUnusedStage(ctx context.Context) error {
	if c.Stage != runner.StageNew || slices.ContainsFunc(c.result.Pages, func(page Page) bool { return page.Written }) {
		return nil
	}
	id := c.result.Stage
	c.result.Stage = ""
	return c.Runner.DiscardStage(context.WithoutCancel(ctx), id)
}

// model lets a conversation go to another machine only if the user chose a model for captures.
func (c *capture) model(ctx context.Context, providers *models.Providers) (agent.Model, error) {
	chosen := c.setting.Policy.Docs.Model
	model, _, err := agent.OpenNamed(ctx, providers, chosen, "", func(m *models.Model, _ bool) error {
		if from := c.Conversation; from != nil && chosen == "" && !m.Endpoint.Loopback() && !slices.Contains(from.Origins, m.Endpoint.Origin) {
			return &agentrun.MovedError{Model: m.Name, Origin: m.Endpoint.Origin, Conversation: from.ID}
		}
		return nil
	})
	if runner.IsRefusal(err) {
		op := runner.HostOperation{Kind: kind, Args: []string{cmp.Or(chosen, c.setting.Policy.Agent.Model)}, Refusal: err, Facts: journal.Facts{Session: c.Session}}
		err = c.Runner.Record(ctx, c.setting, op, nil)
	}
	return model, err
}

func (c *capture) reader(ctx context.Context, open func(context.Context, string) (*runner.Files, error)) (reader, error) {
	files, err := open(ctx, c.result.Stage)
	return reader{files, c.screen, c.limits.MaxContextBytes}, err
}

func (c *capture) session(ctx context.Context, all ...tools.Tool) (*tools.Session, error) {
	return tools.Open(ctx, tools.Config{
		Runner: c.Runner, Mode: tools.Mode(c.setting.Policy.Agent.Mode), Tools: all, User: c.User,
		ID: cmp.Or(c.result.Session, c.Session), Stage: c.result.Stage, Secrets: c.secrets, NoContract: true,
	})
}
