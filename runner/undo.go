package runner

import (
	"context"
	"fmt"

	"cordon/internal/flock"
	"cordon/internal/journal"
	"cordon/internal/stage"
)

// UndoStage takes back an applied stage, unless the user has changed something of it since. It returns the record's id.
func (r *Runner) UndoStage(ctx context.Context, info stage.Info) (receipt string, err error) {
	held, err := stage.Hold(info, flock.Exclusive, r.config.Progress)
	if err != nil {
		return "", err
	}
	defer held.Close()
	if held.State != stage.Applied {
		return "", fmt.Errorf("stage %s is %s, so there is nothing to undo", info.ID, held.State)
	}
	op := HostOperation{Kind: "undo", Args: []string{info.ID}, Facts: journal.Facts{Stage: info.ID}}
	return r.Transact(ctx, op, held.Inverse, func(err error) error {
		return fmt.Errorf("stage %s was not undone, since later work would be lost:\n%sput that back as the stage left it, or undo later stages first", info.ID, indented([]string{err.Error()}))
	})
}
