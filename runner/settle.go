package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"cordon/internal/gitstep"
	"cordon/internal/hold"
	"cordon/internal/termtext"
	"cordon/sandbox"
)

// settle deals with what the command left: protected files and, after a Git step, the private directories.
// It runs however the command ended, since a commit made before a timeout is still a commit.
func (op *operation) settle(box *Box) (err error) {
	alone := box.lease == nil || box.lease.alone()
	if box.stage != nil {
		return op.settleStage(box)
	} else if box.readOnly || box.onHost() {
		return nil
	}
	var changes []hold.Change
	if box.lease != nil {
		defer func() { box.lease.clean = err == nil && len(changes) == 0 }()
	}
	root, err := hold.Open(box.Workspace.Root)
	if err != nil {
		return reportHeld(op.config.Notify, nil, err)
	}
	defer root.Close()
	areas, matchErr := box.plan.Areas()
	known := new(heldNames)
	if op.step.Shared != nil {
		known = &op.step.Shared.held
	}
	changes, findErr := known.changes(root, areas)

	var publishErr error
	made := slices.IndexFunc(changes, func(c hold.Change) bool { return c.Path == ".git" })
	if box.git != nil {
		changes, publishErr = op.publish(box, box.git, areas, changes)
		if publishErr != nil && !errors.As(publishErr, new(refusal)) {
			publishErr = fmt.Errorf("%w; %s", publishErr, op.scratch.keep(box.Home))
		} else {
			publishErr = errors.Join(publishErr, box.git.Done())
		}
	} else if made >= 0 && alone {
		changes, publishErr = op.adopt(box, root, areas, changes, made)
	}
	held, err := known.revert(root, changes)
	op.receipt.Held = append(op.receipt.Held, held...)
	return errors.Join(publishErr, reportHeld(op.config.Notify, op.receipt.Held, errors.Join(matchErr, findErr, err)))
}

// publish returns the changes that must still be reverted.
func (op *operation) publish(box *Box, git *gitstep.Step, areas []sandbox.Area, changes []hold.Change) ([]hold.Change, error) {
	guarded := gitstep.Guarded{Executed: box.plan.Executed, Ruled: slices.Concat(box.plan.Ruled, box.plan.Hidden)}
	for _, match := range areas[len(box.plan.Guard.Areas):] {
		guarded.Ruled = append(guarded.Ruled, box.Workspace.Root+"/"+match.Path)
	}
	guarded.Agree = func(paths []string) bool {
		return op.config.Confirm(fmt.Sprintf("The step made its own version of %s, which your tools would execute. Keep it?", termtext.List(paths)))
	}
	report, err := git.Publish(op.gitHost(box.Setting, box.venue, op.receipt.ID), guarded, changes)
	op.receipt.Dropped, op.receipt.Rescued = report.Dropped, report.Rescued
	if len(report.Dropped) > 0 {
		op.config.Notify(droppedNotice(report.Dropped))
	}
	if err != nil && len(report.Rescued) > 0 {
		err = fmt.Errorf("%w; %s", err, keptIn(report.Rescued))
	}
	return report.Revert, cmp.Or(err, unpublished(report))
}

func droppedNotice(dropped []string) string {
	return "a Git step publishes only data, so this was dropped: " + termtext.List(dropped) + "; make such changes outside Cordon"
}

// adopt publishes the data of a repository that the step made, changes[made], into a new one of Cordon's making.
// Later steps trust a Git directory, so none that a step wrote may stay.
func (op *operation) adopt(box *Box, root *os.Root, areas []sandbox.Area, changes []hold.Change, made int) ([]hold.Change, error) {
	if info, err := root.Lstat(".git"); err != nil || !info.IsDir() {
		return changes, nil //nolint:nilerr // it is set aside like any other file
	}
	held, err := hold.Revert(root, changes[made:made+1])
	if changes = slices.Delete(changes, made, made+1); len(held) == 0 {
		return changes, err
	}
	git, err := gitstep.Adopt(op.scratch.dir, box.Workspace.Root, held[0].As, box.plan.Hidden, box.User)
	if err != nil {
		op.receipt.Held = held
		op.config.Notify(fmt.Sprintf("the step's new repository cannot be taken over: %v", err))
		return changes, nil
	}
	if changes, err = op.publish(box, git, areas, changes); err != nil || len(op.receipt.Dropped) > 0 {
		op.config.Notify(fmt.Sprintf("the step's own Git directory is now %s; it is not safe to run Git in", held[0].As))
		return changes, err
	}
	return changes, root.RemoveAll(held[0].As)
}

// unpublished is the refusal of a Git step's work, if there was one.
func unpublished(report gitstep.Report) error {
	if report.Unpublished == "" {
		return nil
	}
	next := "its changes to ordinary files remain, so see `git status`"
	if len(report.Rescued) > 0 {
		next = keptIn(report.Rescued)
	}
	return refusal{fmt.Errorf("nothing was published, because %s; %s", report.Unpublished, next)}
}

// keptIn says how to get rescued commits. The step's edits are still in the work tree, and would block a merge.
func keptIn(refs []string) string {
	return "its commits are kept in " + termtext.List(refs) + "; take one with `git stash -u && git merge REF`, or a stash with `git stash apply REF`"
}

// gitHost lets a Git step's work be checked, in boxes that see no workspace. A cancelled step is still published.
func (r *Runner) gitHost(s *Setting, v venue, id string) gitstep.Host {
	return gitstep.Host{
		Init: r.config.Init, ID: id, Env: []string{"PATH=" + imageEnvironment(v.image)["PATH"]},
		Open: func(mounts []sandbox.Mount) (sandbox.Box, error) {
			return r.openSandbox(context.Background(), s, v, mounts, sandbox.Guard{})
		},
	}
}

// rescue keeps the commits of a Git step whose owner died.
func (r *Runner) rescue(s *Setting, v venue, id string, abandoned *gitstep.Abandoned) (err error) {
	if v.image, err = s.Images.Acquire(abandoned.Image); err != nil {
		return err
	}
	defer v.image.Close()
	refs, err := abandoned.Rescue(r.gitHost(s, v, id))
	for _, workTree := range slices.Sorted(maps.Keys(refs)) {
		r.config.Notify(fmt.Sprintf("a Git step in %s was cut off; %s", workTree, keptIn(refs[workTree])))
	}
	return err
}
