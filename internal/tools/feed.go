package tools

import (
	"context"
	"io"
	"slices"

	"cordon/runner"
)

// Feed is Act for a script of Cordon's own that reads input. It is the step that the shell tool would run,
// under the same mode and rules, so a session that lacks that tool is denied.
func (c *Call) Feed(ctx context.Context, summary, script string, input io.Reader) (Output, error) {
	if !slices.ContainsFunc(c.session.config.Tools, func(t Tool) bool { return t.Name == "shell" }) {
		return nil, Denied("this needs the shell tool, which you do not have")
	}
	argv := []string{"sh", "-c", script}
	a, step := Action{Effect: Edits, Summary: summary, Detail: script}, runner.Step{Shell: true, Args: argv[1:], Stdin: input}
	if c.session.mode == Plan {
		a.Effect, step.ReadOnly = Reads, true
	}
	return c.step(ctx, a, step, stepOptions{}, argv)
}
