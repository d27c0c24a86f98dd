// Package plan turns what a user or an agent asks of a team into tasks whose roles, scopes and checks are settled.
//
//	p, err := plan.ParseTOML("fix.toml", data)
//	env, err := plan.EnvOf(r, true)
//	resolved, err := p.Resolve(env)
//
// It calls no provider and runs nothing. Every refusal has a reason code.
package plan

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"cordon/internal/dispatch/contract"
	"cordon/internal/dispatch/recipe"
	"cordon/internal/reason"
)

// Why a plan is refused.
const (
	Malformed       reason.Code = "plan_malformed"
	Unsupported     reason.Code = "plan_version_unsupported"
	TooLarge        reason.Code = "plan_too_large"
	WrongRole       reason.Code = "plan_role_mismatch"
	ModelForbidden  reason.Code = "plan_model_forbidden"
	BadPath         reason.Code = "intent_path_invalid"
	ScopeWidening   reason.Code = "intent_scope_widening"
	OutputOutside   reason.Code = "intent_output_outside_write_roots"
	RelevantOutside reason.Code = "intent_relevant_outside_roots"
	ReadOnlyRole    reason.Code = "intent_write_roots_for_read_only_role"
	UnknownCheck    reason.Code = "intent_check_unknown"
	UntrustedCheck  reason.Code = "intent_check_untrusted"
)

// Mode is how the tasks relate.
type Mode string

// The modes.
const (
	Parallel   Mode = "parallel"
	Sequential Mode = "sequential"
	Pipeline   Mode = "pipeline"
	Compete    Mode = "compete"
	Council    Mode = "council"
)

// Plan is a request as it is written, in TOML or JSON. It has Task or Tasks, and the rest is optional.
type Plan struct {
	Version  int    `json:"version,omitzero"`
	Mode     Mode   `json:"mode,omitzero"`
	Task     string `json:"task,omitzero"`
	Tasks    []Item `json:"tasks,omitzero"`
	Briefing string `json:"briefing,omitzero"`

	Agent           string `json:"agent,omitzero"` // a recipe; implementer by default, and scout in a council
	Model           string `json:"model,omitzero"`
	Timeout         string `json:"timeout,omitzero"` // of each worker, such as "20m"
	MaxSummaryBytes int    `json:"max_summary_bytes,omitzero"`
	Intent          Intent `json:"intent,omitzero"`

	Candidates int      `json:"candidates,omitzero"` // compete
	Members    []Member `json:"members,omitzero"`    // council
	Review     *Review  `json:"review,omitzero"`

	Target       Target `json:"target,omitzero"`
	SpecDocument string `json:"spec,omitzero"` // the approved documents, from the top of the workspace
	PlanDocument string `json:"plan,omitzero"`
}

// Item is one task. What it leaves out is the Plan's.
type Item struct {
	ID              string `json:"id,omitzero"`
	Task            string `json:"task"`
	Briefing        string `json:"briefing,omitzero"`
	Agent           string `json:"agent,omitzero"`
	Model           string `json:"model,omitzero"`
	Timeout         string `json:"timeout,omitzero"`
	MaxSummaryBytes int    `json:"max_summary_bytes,omitzero"`
	Intent          Intent `json:"intent,omitzero"`
}

// Intent is a scope. Its paths start at the top of the workspace. A nil list is left out, which differs from an empty one.
type Intent struct {
	ReadRoots       []string `json:"read_roots,omitzero"`
	WriteRoots      []string `json:"write_roots,omitzero"`
	RelevantPaths   []string `json:"relevant_paths,omitzero"`
	ExpectedOutputs []string `json:"expected_outputs,omitzero"`
	Verification    []Check  `json:"verification,omitzero"`
}

// Check names one of the project's verifiers.
type Check struct {
	Check   string `json:"check"`
	Timeout string `json:"timeout,omitzero"` // shortens its own
}

// Member sits on a council.
type Member struct {
	Label string `json:"label"`
	Agent string `json:"agent,omitzero"`
	Model string `json:"model,omitzero"`
}

// Review asks for the gate.
type Review struct {
	Agent     string `json:"agent,omitzero"`
	Model     string `json:"model,omitzero"`
	MaxCycles int    `json:"max_cycles,omitzero"`
}

// Target is where the work is to land.
type Target struct {
	Kind   string `json:"kind,omitzero"` // "checkout", which is the default, "branch" or "worktree"
	Branch string `json:"branch,omitzero"`
	Path   string `json:"path,omitzero"` // of a worktree
}

// Resolved is a valid plan with nothing left to look up. It survives a round trip through JSON.
type Resolved struct {
	Mode         Mode   `json:"mode"`
	Tasks        []Task `json:"tasks"` // in compete one for each candidate, and in a council for each member
	Review       *Gate  `json:"review,omitempty"`
	Target       Target `json:"target"`
	SpecDocument string `json:"spec,omitempty"`
	PlanDocument string `json:"plan,omitempty"`
}

// Gate is a resolved Review.
type Gate struct {
	Reviewer  Task `json:"reviewer"` // its Text is general: give it the builder's task and change as context
	MaxCycles int  `json:"max_cycles"`
}

// Task is all that one worker is given.
type Task struct {
	ID       string            `json:"id"` // unique in its plan; a member's label
	Text     string            `json:"task"`
	Briefing string            `json:"briefing,omitempty"`
	Recipe   recipe.Recipe     `json:"recipe"`
	Result   contract.Contract `json:"result"`
	Model    string            `json:"model,omitempty"` // "" is the policy's
	Timeout  time.Duration     `json:"timeout_ns,omitempty"`
	// Intent is clean. Nil ReadRoots are the whole workspace, and no WriteRoots are nothing.
	Intent  Intent `json:"intent"`
	Catalog string `json:"catalog,omitempty"` // the digest of the file that defined its checks
}

// Writes reports whether the worker needs a stage of its own.
func (t Task) Writes() bool { return len(t.Intent.WriteRoots) > 0 }

// Ballot returns a council member's second task: to choose among the answers with these labels, which are its context.
func (t Task) Ballot(labels []string) Task {
	t.Text = "Several answers to the question below are in your context, each under its label. Check them, and vote for the best.\n\n" + t.Text
	t.Result = contract.Contract{Kind: contract.Ballot, Choices: slices.Clone(labels)}
	return t
}

// Digest identifies the plan with its recipes.
func (r *Resolved) Digest() string {
	data, _ := json.Marshal(r) // it has only plain fields
	return fmt.Sprintf("sha256:%x", sha256.Sum256(data))
}
