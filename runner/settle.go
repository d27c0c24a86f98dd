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
		return op.config.Confirm(fmt.Sprintf("The step made its own version of %s, which your tools would execute. Keep it?", box.names(paths)))
	}

	report, publishErr := box.git.Publish(op.gitHost(box.Setting, box.engine, box.image, op.receipt.ID), guarded, changes)
	op.receipt.Dropped, op.receipt.Rescued = report.Dropped, report.Rescued
	op.receipt.Held, err = hold.Revert(root, report.Revert)
	heldErr := box.reportHeld(op.receipt.Held, errors.Join(matchErr, findErr, err))
	if len(report.Dropped) > 0 {
		op.config.Notify("a Git step publishes only data, so this was dropped: " + box.names(report.Dropped) + "; make such changes outside Cordon")
	}
	if publishErr != nil {
		return errors.Join(fmt.Errorf("%w; %s", publishErr, op.scratch.keep(box.Home)), heldErr)
	}
	return errors.Join(unpublished(report, op.receipt.Held, box.names(report.Rescued)), box.git.Done(), heldErr)
}

// unpublished is the refusal, if there was one, of part of a Git step's work.
func unpublished(report gitstep.Report, held []hold.Held, rescued string) error {
	switch {
	case report.Unpublished != "" && rescued != "":
		return refusal{fmt.Errorf("the repository is as it was, because %s; the step's commits are kept in %s, for `git merge` or `git cherry-pick`", report.Unpublished, rescued)}
	case report.Unpublished != "":
		return refusal{fmt.Errorf("the repository is as it was, because %s; its changes to files remain, so see `git status` and run it again", report.Unpublished)}
	case slices.ContainsFunc(held, func(h hold.Held) bool { return h.Restored }):
		return refusal{errors.New("the step changed protected files, which were put back; keeping such a change needs your word, at a terminal or with `cordon run --yes`")}
	}
	return nil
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
