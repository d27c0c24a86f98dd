package agentrun

import (
	"slices"

	"cordon/internal/agent"
	"cordon/internal/tools"
)

// Worker replaces the policy's choices for one of a dispatch's workers.
type Worker struct {
	agent.Role
	Model  string // "" keeps the policy's
	Mode   tools.Mode
	Tools  []string   // of the usual ones, the only ones that it has
	Submit tools.Tool // and the one for its result
}

func (w *Worker) model() string {
	if w == nil {
		return ""
	}
	return w.Model
}

func (w *Worker) narrow(o agent.Options) agent.Options {
	if w != nil {
		o.Role, o.Mode = &w.Role, w.Mode
		o.Tools = append(slices.DeleteFunc(o.Tools, func(t tools.Tool) bool { return !slices.Contains(w.Tools, t.Name) }), w.Submit)
	}
	return o
}
