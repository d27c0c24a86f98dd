package agentcli

import (
	"context"

	"cordon/internal/agentrun"
	"cordon/internal/conversation"
	"cordon/internal/doccapture"
	"cordon/internal/tools"
	"cordon/runner"
)

// document is the step after a run. Whatever comes of it, the run's answer and status stand.
func (j *job) document(ctx context.Context, r *runner.Runner, c *conversation.Conversation) {
	skipped := ""
	switch {
	case j.last.Outcome != conversation.Answered:
		skipped = "the run did not succeed"
	case c.Mode == tools.Plan:
		skipped = "plan mode is read-only"
	case !doccapture.Worthwhile(c):
		skipped = "the model neither changed a file nor read two with the file tools"
	case !j.CaptureDocs && doccapture.AsksForNoEdits(c): // the flag is the later word
		return
	}
	if skipped != "" {
		if j.CaptureDocs {
			j.Notify("no documentation was captured: " + skipped)
		}
		return
	}
	result, err := doccapture.Run(ctx, doccapture.Options{
		Runner: r, Conversation: c, LastTurn: true, Stage: j.last.Stage, Session: c.Session, Spent: j.last.Usage.Total(),
		User: User(j.App), Notify: j.Notify, Progress: j.status,
	})
	j.last.Docs, j.last.Usage = &result, j.last.Usage.Add(result.Usage)
	if j.json {
		return
	}
	for _, line := range result.Lines() {
		j.Notify(line)
	}
	if err != nil {
		j.Notify("capture documentation: " + err.Error())
	}
	if result.Checkpoint != "" {
		j.Notify("the pages have a later checkpoint of their own: " + agentrun.UndoAdvice(result.Checkpoint))
	}
}
