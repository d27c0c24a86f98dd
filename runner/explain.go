package runner

import (
	"cordon/internal/gitstep"
	"cordon/policy"
)

// Explanation is what Run would decide about a step.
type Explanation struct {
	policy.Decision
	Workspace string  `json:"workspace"`
	Access    string  `json:"access"`              // read-only, files, files and Git, or everything
	Staged    string  `json:"staged_by,omitempty"` // the flag or the path rule
	Image     string  `json:"image"`
	Engine    string  `json:"engine"`
	MemoryMB  int64   `json:"memory_mb"`
	CPUs      float64 `json:"cpus"`
	Pids      int64   `json:"pids"`
	Timeout   string  `json:"timeout"`
}

// Explain decides, and neither runs nor records anything.
func (r *Runner) Explain(step Step) (Explanation, error) {
	s, err := r.Setting()
	if err != nil {
		return Explanation{}, err
	}
	if notice := s.ProjectNotice(); notice != "" {
		r.config.Notify(notice)
	}
	limits, level := s.Policy.Execution, access(step)
	e := Explanation{
		Decision: s.Policy.Decide(step.Args), Workspace: s.Workspace.Root, Access: "files", Image: limits.Image, Engine: limits.Engine,
		MemoryMB: limits.MemoryMB, CPUs: limits.CPUs, Pids: limits.Pids, Timeout: limits.Timeout.String(), Staged: stagedBy(s.Policy, step),
	}
	if s.onHost() {
		e.Access, e.Image = "everything of yours: no sandbox", ""
	} else if readOnly(step) {
		e.Access = "read-only"
	} else if level != gitstep.NotGit {
		e.Access = "files and Git"
	}
	if err := enforceable(s.Policy, step); err != nil && e.Verdict != policy.Deny {
		e.Verdict, e.Reason = policy.Deny, err.Error()
	}
	return e, nil
}

// enforceable refuses a step for which policy or the command asks something that cannot be done.
func enforceable(p *policy.Policy, step Step) error {
	if err := gitstep.ParseCommand(step.Args).Check(); err != nil {
		return err
	}
	return checkEngine(p, step)
}
