package tools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cordon/internal/journal"
	"cordon/internal/verify"
	"cordon/internal/verify/catalog"
	"cordon/runner"
)

const keptOfFailures = 32 << 10 // output, of all checks together

type verifyArguments struct {
	IDs  []string `json:"ids,omitempty" jsonschema:"the checks to run; with neither ids nor tags, all"`
	Tags []string `json:"tags,omitempty" jsonschema:"also run the checks with one of these tags"`
	List bool     `json:"list,omitempty" jsonschema:"only list the checks"`
}

type verified struct {
	Verdict journal.Verdict `json:"verdict,omitempty" jsonschema:"passed only if every check did"`
	Checks  []checked       `json:"checks"`
}

type checked struct {
	ID      string          `json:"id"`
	Command []string        `json:"command"`
	Verdict journal.Verdict `json:"verdict,omitempty"`
	Reason  string          `json:"reason,omitempty"`
	Output  string          `json:"output,omitempty" jsonschema:"the end of it, for a check that did not pass"`
	Receipt string          `json:"receipt,omitempty"`
}

func (v verified) Failed() bool { return v.Verdict != "" && v.Verdict != journal.CheckPassed }

func (v verified) Text() string {
	var text strings.Builder
	for _, check := range v.Checks {
		if check.Verdict == "" {
			fmt.Fprintf(&text, "%s: %q\n", check.ID, check.Command)
		} else {
			fmt.Fprintf(&text, "%s: %s (receipt %s)\n%s%s", check.ID, check.Verdict, check.Receipt, endLine(check.Reason), endLine(check.Output))
		}
	}
	return text.String()
}

func verifyTool() Tool {
	return Define(Spec{
		Name: "verify", Title: "Run the project's checks",
		Description: "Run the checks that the user has declared and trusted in " + catalog.File + ", each in a fresh sandbox. Do this after your last change.",
	}, func(ctx context.Context, c *Call, in verifyArguments) (out verified, err error) {
		project, err := verify.OpenTrusted(c.Runner)
		if errors.Is(err, verify.ErrUntrusted) {
			return out, Denied("%w; until then, test with shell and record a limitation", err)
		} else if errors.Is(err, verify.ErrNoCatalog) {
			return out, errors.New("this workspace declares no checks; test with shell, and record a limitation. The user can add some with `cordon verifiers author`")
		} else if err != nil {
			return out, err
		}
		checks, err := project.Select(in.IDs, in.Tags)
		if err != nil {
			return out, err
		}
		for _, check := range checks {
			out.Checks = append(out.Checks, checked{ID: check.ID, Command: check.Command})
		}
		if in.List {
			return out, c.Act(ctx, Action{}, func() error { return nil })
		}
		a := Action{Effect: Edits, Summary: "run the project's checks", Detail: out.Text(), allowed: true}
		for _, check := range checks {
			a.allowed = a.allowed && c.Setting.Policy.Decide(check.Command).Matched
		}
		if c.session.mode == Plan || c.Runner.Confinement().ReadOnly() {
			a.Effect = Reads
		}
		if err := c.prepare(ctx, a); err != nil {
			return out, err
		}
		return c.verify(ctx, project, verify.Options{IDs: in.IDs, Tags: in.Tags, ReadOnly: a.Effect == Reads})
	})
}

func (c *Call) verify(ctx context.Context, project *verify.Project, o verify.Options) (out verified, unrecorded error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	o.Session, o.Stage = c.Session(), c.Stage()
	o.Started = func(check catalog.Check, index, count int) {
		c.Progress(fmt.Sprintf("check %d of %d: %s", index+1, count, check.ID))
	}
	o.Finished = func(r *verify.Result) {
		if runner.IsUnrecorded(r.Err) && unrecorded == nil {
			unrecorded = r.Err
			stop()
		}
	}
	summary, err := project.Run(ctx, o)
	if err != nil {
		return out, err
	}
	out.Verdict = summary.Verdict
	for _, r := range summary.Checks {
		check := checked{ID: r.ID, Command: r.Command, Verdict: r.Verdict, Receipt: r.Receipt}
		if r.Verdict != journal.CheckPassed {
			end := newExcerpt(0, keptOfFailures/(summary.Failed+summary.Unmeasured))
			_, _ = end.Write([]byte(r.Output))
			check.Output, _ = c.show(end)
			check.Reason = strings.Join(slices.Insert(r.MoreDetails(), 0, r.Reason), "\n")
		}
		if out.Checks = append(out.Checks, check); c.record.ID == "" || c.record.Outcome == journal.Succeeded {
			c.record = journal.Record{ID: r.Receipt, Outcome: r.Outcome}
		}
	}
	c.session.noteChecks(ctx, c.Runner, project, summary)
	return out, unrecorded
}
