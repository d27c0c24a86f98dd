package chat

import (
	"context"
	"fmt"
	"slices"

	"cordon/internal/agentrun"
	"cordon/internal/conversation"
	"cordon/internal/stage"
	"cordon/runner"
)

// chooseStage settles what --stage means, and makes none.
func (c *Chat) chooseStage(ctx context.Context, r *runner.Runner, first *conversation.Conversation) error {
	c.stage = c.config.Stage
	// Where `cordon agent` stops at a closed stage, a chat goes on in a new one.
	if _, err := agentrun.KeepStage(ctx, r, first, c.stage); err != nil && agentrun.StageIsOpen(ctx, r, first.State.Stage) {
		return err
	} else if first.State.Stage != "" || c.stage == "" || c.stage == runner.StageNew {
		return nil
	}
	switch info, err := r.FindStage(ctx, c.stage, true); {
	case err == nil && info.State == stage.Open:
		c.stage = info.ID
	case c.stage == runner.StageCurrent:
		c.stage = runner.StageNew
	case err != nil:
		return err
	default:
		return fmt.Errorf("stage %s is %s; name an open one, or use --stage=new", info.ID, info.State)
	}
	return nil
}

// stageID is that of the chat's stage, once there is one.
func (c *Chat) stageID() string {
	if c.stage == runner.StageNew {
		return ""
	}
	return c.stage
}

// noteStage keeps the stage for the closing lines.
func (c *Chat) noteStage() {
	if id := c.stageID(); id != "" && !slices.Contains(c.stages, id) {
		c.stages = append(c.stages, id)
	}
}

// checkStage follows a closed stage with a new one, so that a staged chat never comes to write to the workspace.
func (c *Chat) checkStage(ctx context.Context, r *runner.Runner) error {
	id := c.stageID()
	if id == "" || agentrun.StageIsOpen(context.WithoutCancel(ctx), r, id) {
		return nil
	}
	c.stage = runner.StageNew
	c.display.notify(fmt.Sprintf("stage %s is no longer open, so the next task gets a new one", id))
	return c.rest(ctx)
}
