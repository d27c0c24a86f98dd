package runner

import (
	"errors"
	"time"

	"cordon/internal/journal"
	"cordon/policy"
	"cordon/sandbox/host"
)

// Check makes a step a verifier. Its receipt binds the workspace's content and the verdict,
// and it has a build cache that no other kind of step can write.
type Check struct {
	journal.Check
	// Refusal, if set, is why the check may not run. It is recorded all the same, so that no session looks complete without it.
	Refusal error
	// Judge completes check before the record is sealed. It is called once, however the step ended.
	// took is the command's own wall time, and zero if it did not run.
	Judge func(ended journal.Record, took time.Duration, check *journal.Check)
}

// refusal says why c, which may be nil, does not run.
func (c *Check) refusal(p *policy.Policy) error {
	switch {
	case c == nil:
		return nil
	case p.Execution.Engine == host.Name:
		return errors.New("every check runs in the sandbox, and host mode has none; choose a container engine with --engine")
	}
	return c.Refusal
}

func (op *operation) judgeCheck() {
	if c := op.step.Check; c != nil {
		check := c.Check
		c.Judge(op.receipt.Record, op.took, &check)
		op.receipt.Check = &check
	}
}
