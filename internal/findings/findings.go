// Package findings classifies an operation as its record is sealed, in memory.
//
// Facts come first. Keywords decide only what no fact does, and only the resulting tags are kept.
package findings

import (
	"slices"

	"cordon/internal/journal"
	"cordon/sandbox"
)

// Text is what a record never holds. It is empty for an operation that ran no command.
type Text struct {
	Args   []string
	Output string // the end of it
}

// Conclude completes the findings of an operation that has ended, and sums them up.
func Conclude(r *journal.Record, text Text) {
	fromOutcome(r)
	purpose := purposeOf(text.Args)
	failed := r.Outcome == journal.Failed || r.Outcome == journal.Succeeded && r.Check != nil && r.Check.Verdict == journal.CheckFailed
	if failed && !slices.ContainsFunc(r.Findings, explains) {
		fromFailure(r, purpose, text.Output)
	}
	if (failed || r.Outcome == journal.SandboxError) && !slices.ContainsFunc(r.Findings, accounts) {
		r.Note(journal.TagUnknown, "it failed, and nothing shows why")
	}

	summary := &journal.Summary{Tags: Causes(r.Findings)}
	if r.Outcome == journal.Succeeded && !failed {
		summary.Validation = validation(r, purpose, text.Args)
	}
	summary.FirstPassSuccess = summary.Validation != "" && len(summary.Tags) == 0
	summary.FindingCount, r.Summary = len(r.Findings), summary
}

// Causes lists the failure causes among findings, in their order.
func Causes(findings []journal.Finding) []journal.Tag { return Among(journal.FailureCauses, findings) }

// Among lists those of tags that findings have.
func Among(tags []journal.Tag, findings []journal.Finding) []journal.Tag {
	return slices.DeleteFunc(slices.Clone(tags), func(tag journal.Tag) bool {
		return !slices.ContainsFunc(findings, func(f journal.Finding) bool { return f.Tag == tag })
	})
}

// accounts reports whether f can be why an operation failed.
func accounts(f journal.Finding) bool {
	others := []journal.Tag{
		journal.TagWrongRuntime, journal.TagCwdMissing, journal.TagProtectedArtifact, journal.TagUnknown,
		journal.TagContextOverflow, journal.TagProviderTransient, journal.TagToolLoop,
	}
	return slices.Contains(journal.FailureCauses, f.Tag) || slices.Contains(others, f.Tag)
}

// explains reports whether f is a fact that leaves no room for a guess.
func explains(f journal.Finding) bool {
	return f.Basis == journal.Fact && f.Tag != journal.TagProtectedArtifact && accounts(f)
}

func fromOutcome(r *journal.Record) {
	switch r.Outcome {
	case journal.TimedOut:
		r.Note(journal.TagTimeout, "it was ended at its time limit")
	case journal.Denied:
		r.Note(journal.TagBlockedTool, "Cordon refused it")
	case journal.OutOfMemory:
		r.Note(journal.TagUnknown, "it ran out of memory, which has no tag of its own")
	case journal.Unknown:
		r.Note(journal.TagUnknown, "its owner died before it ended")
	default:
	}
	if r.Limits != nil && r.Limits.Sandbox == sandbox.NoSandbox {
		r.Note(journal.TagExternalBypass, "it ran on the host, with no sandbox")
	}
}

func fromFailure(r *journal.Record, p purpose, output string) {
	judged := r.Outcome == journal.Succeeded // so the output is a result, and no account of a failure
	switch declared := declaredPurpose(r.Check); {
	case judged:
		r.Note(journal.TagTestFailure, "the check's result was out of bounds")
	case declared == building:
		r.Note(journal.TagBuildFailure, "a check that is tagged as a build failed")
	case declared == checking:
		r.Note(journal.TagTestFailure, "a check that is tagged as a test failed")
	case r.Check != nil:
		r.Note(journal.TagTestFailure, "a check failed")
	case p == building || p == buildTool:
		guess(r, journal.TagBuildFailure, "a build command failed")
	case p == checking:
		guess(r, journal.TagTestFailure, "a test or lint command failed")
	}
	if !judged {
		fromOutput(r, output, p == checking || r.Check != nil)
	}
}

// validation says how it is known that an operation which succeeded has validated something.
func validation(r *journal.Record, p purpose, args []string) journal.Basis {
	if p == looking {
		guess(r, journal.TagProxyValidation, "it only checked that files exist")
	}
	switch {
	case r.Check != nil && r.Check.Verdict == journal.CheckPassed:
		return journal.Fact
	case r.Check != nil:
		r.Note(journal.TagNoValidation, "the check could not be measured")
	case (p == checking || p == building) && tellsStatus(args):
		return journal.Keyword
	case len(args) == 0:
		r.Note(journal.TagNoValidation, "it was no check")
	case p == checking || p == building:
		guess(r, journal.TagNoValidation, "it can succeed although a test in it failed or did not run")
	default:
		guess(r, journal.TagNoValidation, "it was no check, and named no test or build command")
	}
	return ""
}

func guess(r *journal.Record, tag journal.Tag, reason string) {
	r.Find(journal.Finding{Tag: tag, Basis: journal.Keyword, Reason: reason})
}
