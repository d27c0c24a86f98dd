package runner

import (
	"context"
	"fmt"
	"path/filepath"

	"cordon/internal/fileview"
	"cordon/internal/flock"
	"cordon/internal/stage"
)

// Files is the files of the workspace, or of a stage, under the rules of one moment. What a rule forbids
// is a fileview.Refusal, and a missing file is fs.ErrNotExist. The caller closes it, and soon.
type Files struct {
	*fileview.View
	stage *stage.Stage
}

// Files opens the workspace's files as a step would find them, or with an id those of that open stage.
// It walks the workspace only under a rule that would give a step a stage.
func (r *Runner) Files(ctx context.Context, stageID string) (*Files, error) {
	return r.files(ctx, stageID, false)
}

// FilesToRead is Files for a caller that writes nothing, which fewer rules concern.
func (r *Runner) FilesToRead(ctx context.Context, stageID string) (*Files, error) {
	return r.files(ctx, stageID, true)
}

func (r *Runner) files(ctx context.Context, stageID string, readOnly bool) (_ *Files, err error) {
	s, sc, err := r.steadyScope(ctx)
	if err != nil {
		return nil, err
	}
	f := &Files{}
	options := fileview.Options{Git: sc.Git, Rules: sc.Rules, Lock: filepath.Join(sc.Cache, "writing"), ReadOnly: readOnly, Role: r.confined}
	if stageID != "" {
		if f.stage, err = r.holdOpen(ctx, stageID, sc); err != nil {
			return nil, err
		}
		options.Stage, options.Blank = f.stage.Files(), f.stage.Hidden()
	} else if _, needed := s.Policy.NeedsStage(readOnly); needed {
		err = sc.Follow(ctx)
	}
	if err == nil {
		f.View, err = fileview.Open(options)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Write is View.Write, after which a stage's diff outlasts the user's own edits.
func (f *Files) Write(ctx context.Context, name string, was fileview.Version, data []byte) error {
	if f.stage != nil {
		if f.Role != nil && !f.stage.Dispatch {
			return refusal{errNeedsStage()}
		}
		f.stage.KeepOriginal(was.Path)
	}
	return f.View.Write(ctx, name, was, data)
}

// Close lets go of the files, and of their stage.
func (f *Files) Close() {
	if f.View != nil {
		f.View.Close()
	}
	if f.stage != nil {
		f.stage.Close()
	}
}

// Sources is the digest of that name which a verifier would now get for the workspace, or with an id for that open stage.
func (r *Runner) Sources(ctx context.Context, stageID string) (string, error) {
	_, sc, err := r.steadyScope(ctx)
	if err != nil {
		return "", err
	} else if stageID == "" {
		content, err := sc.Content(ctx)
		if err != nil {
			return "", err
		}
		return content.Sources, nil
	}
	held, err := r.holdOpen(ctx, stageID, sc)
	if err != nil {
		return "", err
	}
	defer held.Close()
	if err := held.Scan(ctx); err != nil {
		return "", err
	}
	return held.Content().Sources, nil
}

// steadyScope reads the rules while no transaction is half done, and no step has moved a protected link.
func (r *Runner) steadyScope(ctx context.Context) (s *Setting, sc stage.Scope, err error) {
	if s, err = r.Setting(); err == nil {
		err = r.stages(s).Settle(ctx)
	}
	if err == nil {
		err = (&Box{Setting: s}).withSteadyLinks(ctx, func() (err error) { sc, err = r.scope(s); return err })
	}
	return s, sc, err
}

func (r *Runner) holdOpen(ctx context.Context, id string, sc stage.Scope) (*stage.Stage, error) {
	info, err := r.FindStage(ctx, id, true)
	if err != nil {
		return nil, refusal{err}
	}
	return r.holdForSteps(info, sc)
}

// holdForSteps shares a stage that can take more work, and extends the rules through its links.
func (r *Runner) holdForSteps(info stage.Info, sc stage.Scope) (*stage.Stage, error) {
	held, err := stage.Hold(info, flock.Shared, r.config.Progress)
	if err != nil {
		return nil, refusal{err}
	}
	if held.State != stage.Open {
		err = fmt.Errorf("stage %s is %s and takes no more steps; open another with --stage=new", held.ID, held.State)
	} else if err = held.CheckHidden(sc); err != nil {
		err = fmt.Errorf("refused: %w", err)
	} else {
		err = held.Follow(sc.Rules)
	}
	if err != nil {
		held.Close()
		return nil, refusal{err}
	}
	return held, nil
}
