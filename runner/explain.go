package runner

import (
	"fmt"

	"cordon/internal/gitstep"
	"cordon/policy"
	"cordon/sandbox"
)

// Explanation is what Run would decide about a step.
type Explanation struct {
	policy.Decision
	Workspace string  `json:"workspace"`
	Access    string  `json:"access"` // read-only, files, or files and Git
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
		MemoryMB: limits.MemoryMB, CPUs: limits.CPUs, Pids: limits.Pids, Timeout: limits.Timeout.String(),
	}
	if readOnly(step) {
		e.Access = "read-only"
	} else if level != gitstep.NotGit {
		e.Access = "files and Git"
	}
	if _, err := r.enforceable(s.Policy, step); err != nil && e.Verdict != policy.Deny {
		e.Verdict, e.Reason = policy.Deny, err.Error()
	}
	return e, nil
}

// enforceable returns the engine for a step, unless policy or the command asks for something that cannot be done.
func (r *Runner) enforceable(p *policy.Policy, step Step) (sandbox.Engine, error) {
	if rule, needed := p.NeedsStage(readOnly(step)); needed {
		return nil, fmt.Errorf("mounts cannot enforce %s, and this version of Cordon has no stages; "+
			"name the paths in paths.hidden or paths.read_only, without `**`", rule)
	}
	if err := gitstep.ParseCommand(step.Args).Check(); err != nil {
		return nil, err
	}
	return r.engine(p)
}
