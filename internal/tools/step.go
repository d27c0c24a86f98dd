package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"cordon/internal/journal"
	"cordon/policy"
	"cordon/runner"
)

const (
	defaultTimeout     = 10 * time.Minute
	keptHead, keptTail = 8 << 10, 24 << 10
)

// stepOptions are the arguments that shell and git share.
type stepOptions struct {
	Cwd     string  `json:"cwd,omitempty" jsonschema:"where to start, from the top of the workspace, which is the default"`
	Timeout timeout `json:"timeout,omitempty" jsonschema:"in seconds; 600 by default"`
}

type timeout time.Duration

func (t *timeout) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) != nil {
		text = string(data)
	}
	limit, err := time.ParseDuration(text)
	if seconds, notNumber := strconv.ParseFloat(text, 64); notNumber == nil {
		const longest = 1e9 // policy's limit is far below, and a Duration can hold it
		limit, err = time.Duration(min(seconds, longest)*float64(time.Second)), nil
	}
	if *t = timeout(limit); err != nil || limit <= 0 {
		return errors.New(`timeout must be more than zero seconds, such as 30 or "20m"`)
	}
	return nil
}

func refineTimeout(properties map[string]*jsonschema.Schema) {
	properties["timeout"].Type, properties["timeout"].Types = "", []string{"number", "string"}
}

// stepResult is how a command ended.
type stepResult struct {
	Output        string          `json:"output" jsonschema:"stdout and stderr together, in order"`
	OutputDropped int64           `json:"output_dropped" jsonschema:"bytes left out of its middle"`
	ExitCode      int             `json:"exit_code" jsonschema:"the command's status; 124 for a timeout, 125 if Cordon refused or failed"`
	Outcome       journal.Outcome `json:"outcome"`
	DurationMS    float64         `json:"duration_ms"`
	Receipt       string          `json:"receipt" jsonschema:"the id of its signed record"`
	Error         string          `json:"error,omitempty"`
}

func (r stepResult) Failed() bool { return r.Outcome != journal.Succeeded }

func (r stepResult) Text() string {
	return fmt.Sprintf("%s%s[%s, exit status %d, receipt %s]", endLine(r.Output), endLine(r.Error), r.Outcome, r.ExitCode, r.Receipt)
}

// step is Act for a command. Its record is the step's own. argv is what policy judges.
func (c *Call) step(ctx context.Context, a Action, step runner.Step, o stepOptions, argv []string) (result stepResult, err error) {
	p := c.Setting.Policy
	if slices.ContainsFunc(argv, func(arg string) bool { return strings.Contains(arg, "\x00") }) {
		return result, errors.New(`a command cannot hold a NUL byte; have printf write \0`)
	}
	if step.Dir, err = c.startDir(o.Cwd); err != nil {
		return result, err
	} else if step.Dir != "." {
		a.Summary += " in " + step.Dir
	}
	if step.Timeout = min(cmp.Or(time.Duration(o.Timeout), defaultTimeout), p.Execution.Timeout); step.Timeout < time.Duration(o.Timeout) {
		c.Notify(fmt.Sprintf("policy limits a step to %v", step.Timeout))
	}
	if role := c.Runner.Confinement(); role.ReadOnly() { // the kernel sees to both
		a.Effect = Reads
	} else if role != nil && a.Effect == WritesGit {
		a.Effect = Edits
	}
	publishes := a.Effect == WritesGit
	if p.Execution.Mode == "host" { // nothing there keeps a command to less
		a.Effect, step.ReadOnly = WritesGit, false
	}
	if decision := p.Decide(argv); decision.Verdict != policy.Deny { // which Run records
		if a.allowed = covered(p, argv, decision); decision.Verdict == policy.Ask {
			a.Ask = decision.Reason
		}
		if err := c.prepare(ctx, a); err != nil {
			return result, err
		}
		c.granted = a.Ask
	}
	if publishes { // of two at once, Git would refuse one
		select {
		case c.session.gitTurn <- struct{}{}:
			defer func() { <-c.session.gitTurn }()
		case <-ctx.Done(): // which Run records
		}
	}

	output := newExcerpt(keptHead, keptTail)
	step.Stdout, step.Stderr, step.Session, step.Stage = output, output, c.Session(), c.Stage()
	if step.Trailers = c.session.trailers(); !step.ReadOnly || step.Git || c.session.mode == Plan {
		step.Shared = c.session.box
	}
	receipt, err := c.Runner.Run(ctx, step)
	if c.record = receipt.Record; runner.IsUnrecorded(err) || receipt.ID == "" {
		return result, err
	}
	result = stepResult{ExitCode: *receipt.ExitCode, Outcome: receipt.Outcome, DurationMS: *receipt.DurationMS, Receipt: receipt.ID}
	result.Output, result.OutputDropped = c.show(output)
	if err != nil {
		result.Error = err.Error()
	}
	return result, nil
}

func (c *Call) startDir(cwd string) (string, error) {
	root, dir := c.Setting.Workspace.Root, filepath.Clean(cwd)
	if filepath.IsAbs(dir) {
		dir, _ = filepath.Rel(root, dir) // both are absolute
	}
	if !filepath.IsLocal(dir) || strings.Contains(dir, "\x00") {
		return "", Denied("cwd %.200q is outside the workspace %s; name a directory in it", cwd, root)
	}
	return dir, nil
}

// trailers are for the session's commits. An answer of the user's is cited, and not quoted.
func (s *Session) trailers() []string {
	trailers := []string{"Assisted-by: " + cmp.Or(s.config.Author, "an agent") + " via Cordon", "Cordon-Session: " + s.ID()}
	for _, ruling := range s.State().Decisions {
		trailer := "Cordon-Decision: " + s.ID() + "/" + ruling.Key
		if !ruling.ByUser {
			trailer += " (" + strings.Join(strings.Fields(ruling.Value), " ") + ")"
		}
		trailers = append(trailers, trailer)
	}
	return trailers
}
