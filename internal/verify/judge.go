package verify

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"cordon/internal/capture"
	"cordon/internal/journal"
	"cordon/internal/tomltext"
	"cordon/internal/verify/catalog"
	"cordon/internal/verify/numeric"
)

// How many keys a report lists.
const (
	reportedKeys = 1000
	recordedKeys = 32
)

// measurement is what a command that succeeded leaves to be judged.
type measurement struct {
	check    catalog.Check
	standard []byte
	stdout   *capture.Buffer
	took     time.Duration
}

func byOutcome(ended journal.Record, took time.Duration) (journal.Verdict, string) {
	switch {
	case ended.Outcome == journal.Succeeded:
		return journal.CheckPassed, ""
	case ended.Outcome == journal.Failed && took == 0:
		return journal.CheckUnmeasured, "its program is missing from the sandbox, or cannot be executed"
	case ended.Outcome == journal.Failed:
		return journal.CheckFailed, fmt.Sprintf("it exited with status %d", *ended.ExitCode)
	case ended.Outcome == journal.TimedOut:
		return journal.CheckFailed, "it reached its time limit"
	case ended.Outcome == journal.OutOfMemory:
		return journal.CheckFailed, "it ran out of memory"
	case ended.Outcome == journal.Cancelled:
		return journal.CheckUnmeasured, errInterrupted.Error()
	}
	return journal.CheckUnmeasured, "the step ended as " + string(ended.Outcome)
}

func judge(r *Result, m measurement) {
	var err error
	switch m.check.Kind {
	case catalog.NumericCompare:
		err = r.judgeNumbers(m)
	case catalog.PerfBudget:
		err = r.judgeTime(m)
	}
	if err != nil {
		r.Verdict, r.Reason = journal.CheckFailed, err.Error()
	}
}

func (r *Result) judgeNumbers(m measurement) error {
	reference, err := numeric.ParseReference(m.standard)
	if err != nil {
		return err
	}
	text, dropped := m.stdout.Text()
	if dropped > 0 {
		return fmt.Errorf("its output is larger than the limit of %d MiB; print a summary of the numbers", numeric.MaxSize>>20)
	}
	output, err := numeric.Parse([]byte(text))
	if err != nil {
		return fmt.Errorf("its output cannot be compared: %w; print one JSON object of numbers and lists of numbers, and all else to stderr", err)
	}
	findings := numeric.Compare(output, reference, m.check.Tolerance)
	r.Report = &journal.Report{KeyCount: len(findings)}
	for i, f := range findings {
		if f.Problem != "" {
			r.Report.FailedKeys++
		}
		if i >= reportedKeys {
			continue
		}
		f.Key = tomltext.Shorten(f.Key)
		if r.Report.Keys = append(r.Report.Keys, f.KeyReport); f.Problem != "" {
			r.Details = append(r.Details, f.Message)
		}
	}
	switch failed := r.Report.FailedKeys; failed {
	case 0:
		return nil
	case 1:
		return errors.New(r.Details[0])
	default:
		return fmt.Errorf("%d of %d keys differ from the reference", failed, len(findings))
	}
}

func (r *Result) judgeTime(m measurement) (err error) {
	budget := float64(m.check.Budget) / float64(time.Millisecond)
	if m.check.Baseline != "" {
		if budget, err = parseBaseline(m.standard); err != nil {
			return err
		}
	}
	if headroom := m.check.Tolerance.Relative; headroom != nil {
		budget = min(budget*(1+*headroom), maxBaselineMS)
	}
	measured := milliseconds(m.took)
	if r.Report = (&journal.Report{MeasuredMS: measured, BudgetMS: budget, Ratio: measured / budget}); measured > budget {
		return fmt.Errorf("it took %s, which is %.2f times its budget of %s", Duration(measured), r.Report.Ratio, Duration(budget))
	}
	return nil
}

// Duration writes milliseconds with about three digits.
func Duration(ms float64) string {
	d, unit := time.Duration(ms*float64(time.Millisecond)), time.Microsecond
	for unit < time.Second && d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit).String()
}

// forJournal bounds a report. A record holds no output, so a key that only the output has loses its name,
// and a deviation, from which the reference would give the output back, its digits.
func forJournal(report *journal.Report) *journal.Report {
	if report == nil {
		return nil
	}
	bounded := *report
	bounded.Keys = slices.Clone(report.Keys[:min(len(report.Keys), recordedKeys)])
	for i, key := range bounded.Keys {
		if key.Problem == numeric.Unexpected {
			bounded.Keys[i].Key = ""
		}
		if d := key.Worst; d != nil {
			bounded.Keys[i].Worst = &journal.Deviation{Absolute: twoDigits(d.Absolute), Relative: twoDigits(d.Relative), ULP: twoDigits(d.ULP)}
		}
	}
	return &bounded
}

func twoDigits(n float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(n, 'e', 1, 64), 64) // infinite if it overflows
	return min(rounded, math.MaxFloat64)
}
