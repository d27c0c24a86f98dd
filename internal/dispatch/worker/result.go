package worker

import (
	"encoding/json"

	"cordon/internal/dispatch/contract"
	"cordon/internal/journal"
	"cordon/internal/provider"
	"cordon/internal/reason"
)

// Why a worker does not start, or its work does not conform.
const (
	ModeForbidden reason.Code = "worker_mode_forbidden"
	WrongClaim    reason.Code = "result_changes_mismatch"
	OutputMissing reason.Code = "result_output_missing"
	OutsideRoots  reason.Code = "result_outside_write_roots"
)

// Execution says whether the worker ran to its end.
type Execution string

// The executions.
const (
	Succeeded Execution = "succeeded"
	Failed    Execution = "failed"
	TimedOut  Execution = "timed_out"
	Limited   Execution = "limit_reached"
	Cancelled Execution = "cancelled" // it can be carried on
	Uncertain Execution = "uncertain" // the journal could not take an outcome
)

// Result keeps three facts apart: whether the worker ran, whether it kept its contract, and whether the work is good.
// It survives a round trip through JSON.
type Result struct {
	Task string `json:"task"` // its id

	Execution Execution `json:"execution"`
	Error     string    `json:"error,omitempty"`

	Conformance journal.Verdict `json:"conformance"` // unmeasured unless it ran to its end
	Violations  []Violation     `json:"violations,omitempty"`

	Quality journal.Verdict `json:"quality"` // from the host's own run of the intent's checks; unmeasured without any
	Checks  []Check         `json:"checks,omitempty"`

	Report  *contract.Report `json:"report,omitempty"`
	Stage   string           `json:"stage,omitempty"`   // that it wrote, or read
	Changes []Change         `json:"changes,omitempty"` // of a writer's stage, with those that it inherited; none that Git ignores
	Ignored int              `json:"ignored_changes,omitempty"`
	// Content is Runner.Sources of what the result is about, for a writer and wherever there are checks. It is what the checks saw.
	Content string `json:"content,omitempty"`

	Conversation string         `json:"conversation,omitempty"`
	Model        string         `json:"model,omitempty"`
	Receipt      string         `json:"receipt,omitempty"`
	Usage        provider.Usage `json:"usage"` // of its whole conversation
}

// Violation is one way in which the work does not conform.
type Violation struct {
	Reason reason.Code `json:"reason"`
	Detail string      `json:"detail"`
}

// Change is one path that differs from the stage's base.
type Change struct {
	Path string `json:"path"`
	Kind string `json:"kind"`
}

// Check is the host's run of one verifier.
type Check struct {
	ID         string          `json:"id"`
	Verdict    journal.Verdict `json:"verdict"`
	Reason     string          `json:"reason,omitempty"`
	Output     string          `json:"output,omitempty"` // the end of it, if it did not pass
	Receipt    string          `json:"receipt,omitempty"`
	DurationMS float64         `json:"duration_ms"`
}

// OK reports whether the worker ran, conformed, and passed each check that it has.
func (r Result) OK() bool {
	return r.Execution == Succeeded && r.Conformance == journal.CheckPassed && (r.Quality == journal.CheckPassed || len(r.Checks) == 0)
}

// Material is the result as a later worker is told it. Of a check it has only the verdict, since a check sees files that the worker may not.
func (r Result) Material() Material {
	verdicts := map[string]journal.Verdict{}
	for _, c := range r.Checks {
		verdicts[c.ID] = c.Verdict
	}
	text, _ := json.MarshalIndent(struct { // it has only plain fields
		Report *contract.Report           `json:"report,omitempty"`
		Checks map[string]journal.Verdict `json:"checks_run_by_cordon,omitempty"`
	}{r.Report, verdicts}, "", " ")
	return Material{Label: r.Task, Text: string(text)}
}
