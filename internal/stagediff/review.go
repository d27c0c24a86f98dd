package stagediff

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"cordon/internal/capture"
	"cordon/internal/filetree"
	"cordon/internal/stage"
	"cordon/runner"
)

// Review returns a stage's changes for a model to read: a line for each, and then the changed lines. Text past limit bytes is cut,
// with a last line that says so. It leaves out what Git ignores, and counts what r's confinement may not read.
func Review(ctx context.Context, r *runner.Runner, id string, limit int) (string, error) {
	kept, unread := capture.New(limit, 0), 0
	err := r.ReadStage(ctx, id, func(s *stage.Stage) error {
		changes := slices.DeleteFunc(s.Changes(), func(c filetree.Change) bool {
			if s.Ignored(c) {
				return true
			} else if r.Confinement().Reads(c.Path) {
				return false
			} else if !c.Before.IsDir() && !c.After.IsDir() {
				unread++
			}
			return true
		})
		return Of(changes, s, 0).Text(kept, Style{Lines: true})
	})
	text, dropped := kept.Text()
	if dropped > 0 {
		text = text[:strings.LastIndexByte(text[:min(limit, len(text))], '\n')+1] + fmt.Sprintf("[the diff is cut at %d bytes; read the files for the rest]\n", limit)
	}
	if unread > 0 {
		text += fmt.Sprintf("[%d more changes lie outside this role's read roots]\n", unread)
	}
	return text, err
}
