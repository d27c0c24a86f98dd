package evidence

import (
	"slices"

	"cordon/internal/findings"
	"cordon/internal/journal"
)

// Finding is a finding about one run or, with no Run, about the whole bundle.
type Finding struct {
	Run string `json:"run,omitempty"`
	journal.Finding
}

// believed returns the records that pass verification, each with its findings.
func believed(all []journal.Sealed) (records []journal.Sealed) {
	for _, op := range all {
		if op.Integrity == nil {
			if op.Summary == nil { // it was no step, its owner died, or it is older than findings
				findings.Conclude(&op.Record, findings.Text{})
			}
			records = append(records, op)
		}
	}
	return records
}

func fact(run string, tag journal.Tag, reason string) Finding {
	return Finding{run, journal.Finding{Tag: tag, Basis: journal.Fact, Reason: reason}}
}

// find lists the findings of each run, with what only the journal around it can show.
func find(in Input, runs []journal.Sealed) []Finding {
	found := []Finding{}
	if in.Damaged {
		found = append(found, fact("", journal.TagReceiptIntegrity, "the journal fails verification, so runs may be missing"))
	}
	if in.Pruned {
		found = append(found, fact("", journal.TagAuditMissing, "retention has removed records of that time, so runs may be missing"))
	}
	if lacksChecks(in, runs) {
		found = append(found, fact("", journal.TagAuditMissing, "some checks of a call of verify have no record here, as when it is killed"))
	}
	validated := validated(runs)
	if !validated && slices.ContainsFunc(runs, validates) {
		found = append(found, fact("", journal.TagNoValidation, "the stage's sources changed after its last validation, or nothing shows that they did not"))
	}
	for _, op := range in.Operations {
		if op.Integrity != nil {
			found = append(found, fact(op.ID, journal.TagReceiptIntegrity, "its record fails verification, and nothing of it is used"))
		}
	}
	for _, run := range runs {
		for _, f := range run.Findings {
			if f.Tag != journal.TagNoValidation || !validated {
				found = append(found, Finding{run.ID, f})
			}
		}
		switch {
		case run.Migrated:
			found = append(found, fact(run.ID, journal.TagAuditMissing, "it was written unsigned, and sealed later as it was found"))
		case len(in.Links[run.ID]) == 0:
			found = append(found, fact(run.ID, journal.TagAuditMissing, "the journal's chain has no link for it"))
		default:
			found = append(found, fact(run.ID, journal.TagAuditLinked, "the journal's chain seals it"))
		}
		if run.Session == "" {
			found = append(found, fact(run.ID, journal.TagSessionMissing, "it belongs to no session"))
		} else {
			found = append(found, fact(run.ID, journal.TagSessionLinked, "its record names its session"))
		}
	}
	return found
}

// lacksChecks reports whether a call of verify has fewer records than it had checks.
// A session can hold many calls, even at once, so each place in them must be filled equally often.
func lacksChecks(in Input, runs []journal.Sealed) bool {
	if in.Source.Kind == Run {
		return false
	}
	type place struct {
		session      string
		index, count int
	}
	filled := map[place]int{}
	for _, run := range runs {
		if c := run.Check; c != nil && c.Count > 0 {
			filled[place{run.Session, c.Index, c.Count}]++
		}
	}
	for p, n := range filled {
		if p.index = p.index%p.count + 1; filled[p] != n { // the first follows the last
			return true
		}
	}
	return false
}

func passed(run journal.Sealed) bool {
	return run.Outcome == journal.Succeeded && (run.Check == nil || run.Check.Verdict == journal.CheckPassed)
}

// task is what a retry has in common with the attempt before it.
func task(run journal.Sealed) string {
	if run.Check != nil {
		return journal.Hash(run.Kind, run.Check.ID)
	}
	return journal.Hash(run.Kind, run.ArgsHash, run.DirHash)
}

// obstacles lists what keeps the runs from being a first-pass success.
func obstacles(in Input, runs []journal.Sealed, causes []journal.Tag) []string {
	failed := map[string]bool{} // by task, at its latest attempt
	for _, run := range believed(in.Earlier) {
		failed[task(run)] = !passed(run)
	}
	var retried, unpassedCheck, unfinished, stopped bool
	for _, run := range runs {
		retried = retried || failed[task(run)]
		unpassedCheck = unpassedCheck || run.Check != nil && !passed(run)
		stopped = stopped || run.Decision != nil && !slices.Contains([]string{"pass", "passed", "winner", "succeeded"}, run.Decision.Verdict)
		if run.Kind == journal.KindAgent {
			unfinished = !passed(run)
		}
		failed[task(run)] = !passed(run)
	}
	list := []string{}
	note := func(holds bool, obstacle string) {
		if holds {
			list = append(list, obstacle)
		}
	}
	note(in.Damaged || in.Pruned || len(runs) < len(in.Operations) || lacksChecks(in, runs), "the record is incomplete")
	if len(runs) > 0 {
		note(runs[len(runs)-1].Outcome != journal.Succeeded, "the last run did not succeed")
		note(unfinished, "the agent's last turn did not succeed")
		note(unpassedCheck, "a check did not pass")
		note(stopped, "a dispatch's gate did not pass")
		note(retried, "a run was a retry")
		some := slices.ContainsFunc(runs, validates)
		note(!some, "no validation passed")
		note(some && !validated(runs), "no validation is of the final content")
		note(len(causes) > 0, "a failure cause was found")
	}
	return list
}
