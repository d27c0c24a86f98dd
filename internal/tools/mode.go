package tools

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cordon/policy"
	"cordon/runner"
)

// Mode says which actions go ahead unasked. None lifts a rule of policy.
type Mode string

// The modes.
const (
	Plan     Mode = "plan"      // nothing changes
	Suggest  Mode = "suggest"   // each change is asked for
	AutoEdit Mode = "auto-edit" // edits, steps and notes go ahead; Git's writes, activations and shared notes are asked for
	FullAuto Mode = "full-auto"
)

// Modes lists them from the strictest.
var Modes = []Mode{Plan, Suggest, AutoEdit, FullAuto}

// Check says why the mode cannot be used under p.
func (m Mode) Check(p *policy.Policy) error {
	if !slices.Contains(Modes, m) {
		return fmt.Errorf("there is no mode %q; choose plan, suggest, auto-edit or full-auto", m)
	} else if !slices.Contains(p.AllowedModes, string(m)) {
		return runner.Refuse(fmt.Errorf("refused: allowed_modes in %s does not have %q; choose one of: %s",
			p.Setting("allowed_modes").Source, m, strings.Join(p.AllowedModes, ", ")))
	}
	return nil
}

// Effect is the most that an action can do.
type Effect int

// The effects.
const (
	Reads     Effect = iota // the workspace stays as it is
	Edits                   // its files may change
	WritesGit               // and so may its repository
	Activates               // a workbench's active revision changes, and no file of the workspace
	Remembers               // this workspace's notes change, and no file
	Shares                  // so do notes that other workspaces read
)

// Action is what a tool is about to do.
type Action struct {
	Effect  Effect
	Summary string // one line, such as "write src/main.go"
	Detail  string // all that a person must see to decide: the command, the diff or the address
	// Describe, if set, makes a costly Detail once somebody is asked.
	Describe func() string
	Ask      string // if set, why every mode asks

	allowed bool // command rules give the user's word in advance
}

// Approval is a request for the user's word. Its texts come from a model, and may hold any bytes.
type Approval struct {
	Tool    string `json:"tool"`
	Summary string `json:"summary"`
	Detail  string `json:"detail"`
	Reason  string `json:"reason"` // why it is asked for

	Effect   Effect `json:"-"`
	ByPolicy bool   `json:"-"` // every mode would ask
}

// User is the way to a person. A nil function means that there is nobody to ask.
type User struct {
	Approve func(context.Context, Approval) (bool, error)
	// Answer asks a question for ask_user. The options, if any, are suggestions.
	Answer func(ctx context.Context, question string, options []string) (string, error)
}

// Denied is a tool's error for what policy, the mode or the user does not allow.
func Denied(format string, args ...any) error {
	return runner.Refuse(fmt.Errorf("denied: "+format, args...))
}

// Permit returns nil if the action may go ahead, and asks where it must.
// Act calls it. A tool calls it only for a further question within Act, as about a redirect.
func (c *Call) Permit(ctx context.Context, a Action) error {
	reason := a.Ask
	switch mode := c.session.mode; {
	case a.Effect == Reads:
	case mode == Plan:
		return Denied("plan mode is read-only; describe the change instead")
	case reason != "" || a.allowed:
	case mode == Suggest:
		reason = "suggest mode asks for each change"
	case mode == AutoEdit && a.Effect == WritesGit:
		reason = "auto-edit mode asks before Git writes"
	case mode == AutoEdit && a.Effect == Activates:
		reason = "auto-edit mode asks before a model's revision changes"
	case mode == AutoEdit && a.Effect == Shares:
		reason = "auto-edit mode asks before memory changes beyond this workspace"
	}
	if reason == "" {
		return nil
	}
	if c.user.Approve == nil {
		c.unanswered = true
		return Denied("%s, and there is nobody to ask; do without it, and tell the user what you needed", reason)
	}
	if a.Describe != nil {
		a.Detail = a.Describe()
	}
	agreed, err := c.user.Approve(ctx, Approval{c.facts.Tool, a.Summary, a.Detail, reason, a.Effect, a.Ask != ""})
	if c.unanswered = err != nil || !agreed; err != nil {
		return Denied("%s, and no answer came: %w", reason, err)
	} else if !agreed {
		return Denied("%s, and the user said no; do not try it another way", reason)
	}
	c.facts.Approved = true
	return nil
}
