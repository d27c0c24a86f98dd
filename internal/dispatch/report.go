package dispatch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"cordon/internal/dispatch/plan"
	"cordon/internal/handoff"
	"cordon/internal/journal"
	"cordon/internal/provider"
	"cordon/internal/stage"
	"cordon/internal/termtext"
)

// Report is a dispatch as it stands. Its texts may hold any bytes.
type Report struct {
	ID      string         `json:"id"`
	Created time.Time      `json:"created"`
	Session string         `json:"session"`
	Mode    plan.Mode      `json:"mode"`
	Task    string         `json:"task"` // the first
	Target  handoff.Target `json:"target"`
	Ending
	Outcome
	Undone []string       `json:"undone,omitempty"` // what was applied, and then taken back
	Usage  provider.Usage `json:"usage"`

	Mendable bool `json:"-"` // it has failed, and resuming would try something again
}

// Describe reads a record, which may be in use.
func Describe(info handoff.Info, stages []stage.Info) (*Report, error) {
	s, err := stateOf(info)
	if err != nil {
		return nil, err
	}
	return report(info, s, stages), nil
}

func report(info handoff.Info, s state, stages []stage.Info) *Report {
	r := &Report{
		ID: info.ID, Created: info.Created, Session: info.Session, Mode: s.Plan.Mode, Task: s.Plan.Tasks[0].Text, Target: info.Target,
		Ending: s.Ending, Outcome: s.Outcome,
		Mendable: slices.ContainsFunc(s.Workers, s.mendable) || s.Final != nil && s.mendable(*s.Final),
	}
	if s.Final != nil && slices.ContainsFunc(stages, func(i stage.Info) bool { return i.ID == s.Final.Stage && i.State == stage.Undone }) {
		r.Applied, r.Undone = nil, r.Applied
	}
	if r.Status == "" && info.Live {
		r.Status = Running
	}
	r.Status, r.Workers = cmp.Or(r.Status, Interrupted), append([]Worker{}, s.Workers...)
	for i, w := range r.Workers {
		if r.Usage = r.Usage.Add(w.Usage); w.Basis != info.Basis && w.Quality == journal.CheckPassed {
			r.Workers[i].Quality = journal.CheckUnmeasured // its checks saw an earlier workspace
		}
	}
	return r
}

// facts keeps the three apart, on one line.
func (w Worker) facts() string {
	if !w.Done {
		return "not finished"
	}
	text := fmt.Sprintf("execution %s, conformance %s, quality %s", w.Execution, w.Conformance, w.Quality)
	if w.Report != nil && w.Report.Verdict != "" {
		text += ", verdict " + string(w.Report.Verdict)
	}
	return text
}

// details are the rest of what there is to say of a worker.
func (w Worker) details() (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	if w.Error != "" {
		add("error: %s", w.Error)
	}
	for _, v := range w.Violations {
		add("%s: %s", v.Reason, v.Detail)
	}
	for _, check := range w.Checks {
		if check.Verdict != journal.CheckPassed {
			add("check %s %s: %s", check.ID, check.Verdict, check.Reason)
		}
	}
	if len(w.Changes) > 0 {
		var paths []string
		for _, change := range w.Changes {
			paths = append(paths, change.Path)
		}
		add("stage %s changes %s", w.Stage, termtext.List(paths))
	}
	if len(w.Leans) > 0 {
		add("it passes only with its changes to %s", termtext.List(w.Leans))
	}
	if w.Report == nil {
		return lines
	}
	if w.Report.Choice != "" {
		add("votes for %s", w.Report.Choice)
	}
	// A model's lines are marked, so that none can pass for Cordon's own.
	said := []string{w.Report.Summary}
	for _, f := range w.Report.Findings {
		if f.Path != "" {
			f.Text = fmt.Sprintf("%s:%d: %s", f.Path, max(f.Line, 1), f.Text)
		}
		said = append(said, "- "+f.Text)
	}
	for i, step := range w.Report.Steps {
		said = append(said, fmt.Sprintf("%d. %s", i+1, step.Text))
	}
	for line := range strings.SplitSeq(strings.TrimSpace(strings.Join(said, "\n")), "\n") {
		add("| %s", line)
	}
	return lines
}

// Text is the report for reading, with at most room bytes of details for each worker.
func (r *Report) Text(room int) string {
	var text strings.Builder
	line := func(format string, args ...any) { text.WriteString(termtext.Line(fmt.Sprintf(format, args...)) + "\n") }
	workers := r.Workers
	if r.Final != nil && r.place(r.Final.Name) < 0 && len(r.Final.Checks) > 0 {
		workers = append(slices.Clip(workers), *r.Final)
	}
	for _, w := range workers {
		line("%s: %s", w.Name, w.facts())
		left := room
		for _, detail := range w.details() {
			if len(detail) > left {
				line("  %s... (the rest is in `cordon dispatch show %s`)", strings.ToValidUTF8(detail[:left], ""), r.ID)
				break
			}
			line("  %s", detail)
			left -= len(detail)
		}
	}
	text.WriteString("\n")
	for _, c := range r.Conflicts {
		line("conflict  %s, between %s and %s", c.Path, c.Workers[0], c.Workers[1])
	}
	if r.Target.Kind != handoff.Checkout {
		line("%-9s %s, in %s", r.Target.Kind, r.Target.Branch, r.Target.Path)
	}
	rows := [][2]string{{"winner", r.Winner}, {"stages", strings.Join(r.Stages, " ")},
		{"applied", termtext.List(r.Applied)}, {"undone", termtext.List(r.Undone)}, {"commit", r.Commit}, {"evidence", r.Evidence}}
	for _, row := range rows {
		if row[1] != "" {
			line("%-9s %s", row[0], row[1])
		}
	}
	line("dispatch  %s %s, with %d tokens", r.ID, r.Status, r.Usage.Total())
	return text.String()
}
