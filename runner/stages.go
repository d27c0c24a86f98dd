package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cordon/internal/stage"
)

// Stages lists the workspace's stages, or with all those of every workspace, newest first.
func (r *Runner) Stages(ctx context.Context, all bool) (infos []stage.Info, err error) {
	h, w, err := r.Locate()
	stores := []stage.Store{stage.StoreOf(h, w.Root, r.config.Notify)}
	if all {
		if h, err = r.Home(); err == nil {
			stores, err = stage.Stores(h, r.config.Notify)
		}
	}
	if err != nil {
		return nil, err
	}
	if w.Root != "" {
		err = stage.StoreOf(h, w.Root, r.config.Notify).Settle(ctx)
	}
	for _, store := range stores {
		more, listErr := store.List()
		infos, err = append(infos, more...), errors.Join(err, listErr)
	}
	slices.SortStableFunc(infos, func(a, b stage.Info) int { return b.Created.Compare(a.Created) })
	return infos, err
}

// FindStage returns the StageCurrent, for which a stage that was just refused can stand, or the one whose id starts with prefix. With here, it must be this workspace's.
func (r *Runner) FindStage(ctx context.Context, prefix string, here bool) (stage.Info, error) {
	if prefix == StageCurrent {
		infos, err := r.Stages(ctx, false)
		if info, found := stage.Current(infos); found {
			return info, nil
		} else if len(infos) > 0 && infos[0].State == stage.Refused {
			return infos[0], nil
		} else if slices.ContainsFunc(infos, func(info stage.Info) bool { return info.Dispatch && info.State == stage.Open }) {
			return stage.Info{}, errors.Join(errors.New("this workspace's open stages are those of dispatches; see `cordon dispatch show`, and name one"), err)
		}
		return stage.Info{}, errors.Join(errors.New("this workspace has no open stage; see `cordon stage list`, and name one"), err)
	}
	infos, listErr := r.Stages(ctx, true)
	infos = slices.DeleteFunc(infos, func(info stage.Info) bool { return prefix == "" || !strings.HasPrefix(info.ID, prefix) })
	switch {
	case len(infos) == 0:
		return stage.Info{}, errors.Join(fmt.Errorf("there is no stage %q; see `cordon stage list`", prefix), listErr)
	case len(infos) > 1:
		return stage.Info{}, fmt.Errorf("%d stages start with %q; give more of the id", len(infos), prefix)
	}
	if _, w, _ := r.Locate(); here && w.Root != infos[0].Workspace {
		return stage.Info{}, fmt.Errorf("stage %s belongs to %s; change to that directory, or name it with --workspace", infos[0].ID, infos[0].Workspace)
	}
	return infos[0], nil
}
