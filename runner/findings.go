package runner

import (
	"slices"

	"cordon/internal/findings"
	"cordon/internal/hold"
	"cordon/internal/journal"
)

// conclude gives the receipt its findings. It is the last use of the step's arguments and output.
func (op *operation) conclude() {
	r := &op.receipt
	if len(r.Held) > 0 {
		r.Note(journal.TagProtectedArtifact, "its changes to protected files were undone")
	}
	if slices.ContainsFunc(r.Held, func(h hold.Held) bool { return h.As == "" }) {
		r.Note(journal.TagDestructiveCleanup, "a protected file that it removed was put back")
	}
	if len(r.Dropped) > 0 {
		r.Note(journal.TagProtectedArtifact, "its changes to Git's hooks, pointers or configuration were dropped")
	}
	findings.Conclude(&r.Record, findings.Text{Args: op.step.Args, Output: op.tail})
}
