package runner

import (
	"cordon/internal/journal"
	"cordon/internal/workspace"
	"cordon/policy"
)

// Caller is a tool call, with its own way to the user. All its fields are required.
type Caller struct {
	Call    *journal.Call // what each record says about it
	Notify  func(notice string)
	Confirm func(question string) bool
}

// For returns a Runner that works on behalf of one call. It shares r's journal, so only r is closed.
func (r *Runner) For(c Caller) *Runner {
	derived := *r
	derived.call, derived.config.Notify, derived.config.Confirm = c.Call, c.Notify, c.Confirm
	return &derived
}

// Renew returns a Runner that obeys policy and the project's files as they are now. It shares r's journal.
func (r *Runner) Renew() (*Runner, error) {
	s, err := r.Setting()
	if err == nil {
		s, err = r.load(s.Home, s.Workspace)
	}
	if err != nil {
		return nil, err
	}
	derived := *r
	derived.setting = func() (*Setting, error) { return s, nil }
	return &derived, nil
}

// Reload reads the policy of s again. This Runner's steps keep the first one.
// The workspace's image is left as s has it, since a first step pins one and that is no change of policy.
func (r *Runner) Reload(s *Setting) (*policy.Policy, error) {
	state, err := workspace.Load(s.Home, s.Workspace.Root)
	if err != nil {
		return nil, err
	}
	state.Image, state.AutoImage = s.State.Image, s.State.AutoImage
	now, err := r.loadWith(s.Home, s.Workspace, state)
	if err != nil {
		return nil, err
	}
	return now.Policy, nil
}
