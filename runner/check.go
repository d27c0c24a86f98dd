package runner

import (
	"time"

	"cordon/internal/journal"
)

// Check makes a step a verifier. Its receipt binds the workspace's content and the verdict,
// and it has a build cache that no other kind of step can write.
type Check struct {
	journal.Check
	// Judge completes check before the record is sealed. It is called once, however the step ended.
	// took is the command's own wall time, and zero if it did not run.
	Judge func(ended journal.Record, took time.Duration, check *journal.Check)
}

func (op *operation) judgeCheck() {
	if c := op.step.Check; c != nil {
		check := c.Check
		c.Judge(op.receipt.Record, op.took, &check)
		op.receipt.Check = &check
	}
}
