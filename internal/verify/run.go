package verify

import (
	"context"
	"errors"
	"io"
	"time"

	"cordon/internal/capture"
	"cordon/internal/journal"
	"cordon/internal/verify/catalog"
	"cordon/internal/verify/numeric"
	"cordon/runner"
)

// keptOutput is how much of the end of a check's output its result holds.
const keptOutput = 128 << 10

var errInterrupted = errors.New("the run was interrupted")

// Options choose checks, and say how to run them. All are optional.
type Options struct {
	IDs, Tags []string      // a check is selected if it has one of either; with none, all are
	Timeout   time.Duration // shortens each check's own
	ReadOnly  bool          // no check can write the workspace
	Session   string        // instead of a new one
	Stage     string        // the id of a stage to check. The catalog and the references are still the workspace's, so it cannot change them.

	Started  func(c catalog.Check, index, count int)
	Finished func(*Result) // may add notices
}

// Summary is the result of a run.
type Summary struct {
	Verdict    journal.Verdict `json:"verdict"` // failed if any check failed, and passed only if all passed
	Session    string          `json:"session,omitempty"`
	Stage      string          `json:"stage,omitempty"` // that was checked instead of the workspace
	Catalog    string          `json:"catalog,omitempty"`
	Started    time.Time       `json:"started"`
	Passed     int             `json:"passed"`
	Failed     int             `json:"failed"`
	Unmeasured int             `json:"unmeasured"`
	Checks     []Result        `json:"checks"`
	Changed    []string        `json:"changed,omitempty"` // references and baselines that the next run will find different
	Error      string          `json:"error,omitempty"`   // why no check ran
}

// Result is that of one check. Its texts may hold any bytes.
type Result struct {
	journal.Check
	Description   string          `json:"description,omitempty"`
	Command       []string        `json:"command"`
	Reason        string          `json:"reason,omitempty"`  // why it did not pass
	Details       []string        `json:"details,omitempty"` // for each failed key of the report
	Notices       []string        `json:"notices,omitempty"`
	Receipt       string          `json:"receipt"`
	Outcome       journal.Outcome `json:"outcome"`
	ExitCode      *int            `json:"exit_code"`   // nil if the command did not run
	DurationMS    float64         `json:"duration_ms"` // the command's own
	Output        string          `json:"output"`      // the end of both streams
	OutputDropped int64           `json:"output_dropped"`

	Err error `json:"-"` // of the step
}

// NotRun is the summary of a run that err kept from starting.
func NotRun(err error) *Summary {
	return &Summary{Verdict: journal.CheckUnmeasured, Started: time.Now(), Checks: []Result{}, Error: err.Error()}
}

// Run runs the selected checks one after another, in the catalog's order. With an error, none ran.
// When ctx ends, so does the current check, and the rest are not measured.
func (p *Project) Run(ctx context.Context, o Options) (*Summary, error) {
	checks, err := p.Select(o.IDs, o.Tags)
	if err != nil {
		return nil, err
	} else if len(checks) == 0 {
		return nil, errors.New(catalog.File + " has no checks; add some with `cordon verifiers author` or `cordon verifiers add`")
	}
	t, err := p.files()
	if err != nil {
		return nil, err
	}
	standards := readStandards(t, checks)

	s := &Summary{Verdict: journal.CheckPassed, Stage: o.Stage, Catalog: p.Digest, Started: time.Now()}
	if o.Session == "" {
		o.Session = journal.NewID(s.Started)
	}
	s.Session = o.Session
	for i, c := range checks {
		if o.Started != nil {
			o.Started(c, i, len(checks))
		}
		result := p.runCheck(ctx, o, c, i, len(checks), standards[i], judge)
		if o.Finished != nil {
			o.Finished(&result)
		}
		s.add(result)
	}
	s.Changed = changedStandards(t, checks, standards)
	return s, nil
}

func (s *Summary) add(result Result) {
	switch s.Checks = append(s.Checks, result); result.Verdict {
	case journal.CheckPassed:
		s.Passed++
	case journal.CheckFailed:
		s.Failed++
		s.Verdict = journal.CheckFailed
	default:
		if s.Unmeasured++; s.Failed == 0 {
			s.Verdict = journal.CheckUnmeasured
		}
	}
}

// runCheck calls judge only for a command that succeeded. One that may not run still gets a record.
func (p *Project) runCheck(ctx context.Context, o Options, c catalog.Check, index, count int, against standard, judge func(*Result, measurement)) Result {
	result := Result{Description: c.Description, Command: c.Command, Check: journal.Check{
		ID: c.ID, Kind: c.Kind, Tags: c.Tags, Index: index + 1, Count: count, Catalog: p.Digest, Reference: against.digest,
	}}
	output, stdout := capture.New(0, keptOutput), capture.New(numeric.MaxSize+1, 0)
	step := runner.Step{Args: c.Command, Dir: c.Dir, Timeout: c.Timeout, Session: o.Session, Stage: o.Stage, ReadOnly: o.ReadOnly, Stdout: output, Stderr: output}
	if o.Timeout > 0 {
		step.Timeout = min(c.Timeout, o.Timeout)
	}
	if c.Kind == catalog.NumericCompare {
		step.Stdout = io.MultiWriter(stdout, output)
	}
	step.Check = &runner.Check{Check: result.Check, Refusal: against.err, Judge: func(ended journal.Record, took time.Duration, sealed *journal.Check) {
		if result.DurationMS = milliseconds(took); took > 0 {
			result.ExitCode = ended.ExitCode
		}
		if result.Verdict, result.Reason = byOutcome(ended, took); result.Verdict == journal.CheckPassed {
			judge(&result, measurement{c, against.data, stdout, took})
		}
		sealed.Verdict, sealed.Report = result.Verdict, forJournal(result.Report)
	}}
	if ctx.Err() != nil {
		step.Check.Refusal = errInterrupted
	}

	receipt, err := p.runner.Run(ctx, step)
	result.Receipt, result.Outcome, result.Err = receipt.ID, receipt.Outcome, err
	result.Output, result.OutputDropped = output.Text()
	switch {
	case err == nil || result.Outcome == journal.Cancelled:
	case result.Verdict == journal.CheckFailed:
		result.Reason += "; " + err.Error()
	case against.err != nil && errors.Is(err, against.err):
		result.Reason = against.err.Error()
	default: // also a pass that could not be recorded
		result.Verdict, result.Reason = journal.CheckUnmeasured, err.Error()
	}
	return result
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
