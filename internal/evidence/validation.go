package evidence

import (
	"time"

	"cordon/internal/journal"
)

const applyKind = "apply"

func validates(run journal.Sealed) bool { return run.Summary.Validation != "" }

// validated reports whether a validation passed that, if it was in a stage, is about what the stage came to hold.
func validated(runs []journal.Sealed) bool {
	stages := map[string][]journal.Sealed{}
	for _, run := range runs {
		switch {
		case run.Stage == "" && validates(run):
			return true
		case run.Stage == "", run.Content == nil:
		case partial(run) && run.Outcome != journal.Succeeded: // its content is neither the stage's nor the workspace's
		default:
			stages[run.Stage] = append(stages[run.Stage], run)
		}
	}
	for _, records := range stages {
		if endsValidated(records) {
			return true
		}
	}
	return false
}

// partial reports whether run is an apply that left paths out, which are its further arguments.
func partial(run journal.Sealed) bool {
	return run.Kind == applyKind && run.ArgsHash != journal.Hash(run.Stage)
}

// endsValidated follows the sources through a stage's records. Each binds what it found, so only the next shows what it left.
func endsValidated(records []journal.Sealed) bool {
	good := map[string]bool{} // what a validation found, and what checks made of that
	var leftGood bool         // by the latest record
	var busyUntil time.Time   // steps can share a stage, and one may write while a check runs
	for i, run := range records {
		sources := run.Content.Sources
		if validates(run) || leftGood && !partial(run) && records[i-1].Kind != applyKind {
			good[sources] = true
		}
		harmless := run.Check != nil || validates(run) || run.Kind == applyKind
		leftGood = good[sources] && harmless && (run.Kind == applyKind || !run.Started.Before(busyUntil))
		if !harmless && run.DurationMS != nil {
			if end := run.Started.Add(time.Duration(*run.DurationMS * float64(time.Millisecond))); end.After(busyUntil) {
				busyUntil = end
			}
		}
	}
	return leftGood
}
