package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cordon/images"
	"cordon/internal/gitstep"
	"cordon/internal/hold"
	"cordon/internal/termtext"
	"cordon/sandbox"
)

// settle deals with what the command left: protected files and, after a Git step, the private directories.
// It runs however the command ended, since a commit made before a timeout is still a commit.
func (op *operation) settle(box *Box) (err error) {
	if box.git == nil || box.readOnly {
		op.receipt.Held, err = box.setAside()
		return err
	}
	root, err := hold.Open(box.Workspace.Root)
	if err != nil {
		return box.reportHeld(nil, err)
	}
	defer root.Close()
	areas, matchErr := box.plan.Areas()
	changes, findErr := hold.Changes(root, areas)
	guarded := gitstep.Guarded{Executed: box.plan.Executed, Ruled: slices.Concat(box.plan.Ruled, box.plan.Hidden)}
	for _, match := range areas[len(box.plan.Guard.Areas):] {
		guarded.Ruled = append(guarded.Ruled, box.Workspace.Root+"/"+match.Path)
	}
	guarded.Agree = func(paths []string) bool {
		return op.config.Confirm(fmt.Sprintf("The step made its own version of %s, which your tools would execute. Keep it?", termtext.List(paths)))
	}

	report, publishErr := box.git.Publish(op.gitHost(box.Setting, box.engine, box.image, op.receipt.ID), guarded, changes)
	op.receipt.Dropped, op.receipt.Rescued = report.Dropped, report.Rescued
	op.receipt.Held, err = hold.Revert(root, report.Revert)
	heldErr := box.reportHeld(op.receipt.Held, errors.Join(matchErr, findErr, err))
	if len(report.Dropped) > 0 {
		op.config.Notify("a Git step publishes only data, so this was dropped: " + termtext.List(report.Dropped) + "; make such changes outside Cordon")
	}
	if publishErr != nil {
		return errors.Join(fmt.Errorf("%w; %s", publishErr, op.scratch.keep(box.Home)), heldErr)
	}
	return errors.Join(unpublished(report), box.git.Done(), heldErr)
}

// unpublished is the refusal of a Git step's work, if there was one.
func unpublished(report gitstep.Report) error {
	if report.Unpublished == "" {
		return nil
	}
	next := "its changes to ordinary files remain, so see `git status`"
	if len(report.Rescued) > 0 {
		next = "its commits are kept in " + termtext.List(report.Rescued) + ", for `git merge` or `git cherry-pick`"
	}
	return refusal{fmt.Errorf("nothing was published, because %s; %s", report.Unpublished, next)}
}

// gitHost lets a Git step's work be checked, in boxes that see no workspace. A cancelled step is still published.
func (r *Runner) gitHost(s *Setting, engine sandbox.Engine, image *images.Image, id string) gitstep.Host {
	return gitstep.Host{
		Init: r.config.Init, ID: id, Env: []string{"PATH=" + imageEnvironment(image)["PATH"]},
		Open: func(mounts []sandbox.Mount) (sandbox.Box, error) {
			return r.openSandbox(context.Background(), s, engine, image.RootFS, mounts, sandbox.Guard{})
		},
	}
}

// rescue keeps the commits of a Git step whose owner died.
func (r *Runner) rescue(s *Setting, id string, abandoned *gitstep.Abandoned) error {
	engine, err := r.engine(s.Policy)
	if err != nil {
		return err
	}
	image, err := s.Store.Acquire(abandoned.Image)
	if err != nil {
		return err
	}
	defer image.Close()
	refs, err := abandoned.Rescue(r.gitHost(s, engine, image, id))
	for _, workTree := range slices.Sorted(maps.Keys(refs)) {
		r.config.Notify(fmt.Sprintf("a Git step in %s was cut off; its commits are kept in %s", workTree, strings.Join(refs[workTree], ", ")))
	}
	return err
}
