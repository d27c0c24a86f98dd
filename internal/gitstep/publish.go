package gitstep

import (
	"errors"
	"fmt"
	"slices"

	"cordon/internal/detached"
	"cordon/internal/hold"
	"cordon/internal/locktx"
	"cordon/internal/termtext"
)

// Guarded lists, by absolute path, what a step may not give a version of its own.
type Guarded struct {
	Executed []string // unless the user agrees
	Ruled    []string // ever
	// Agree asks the user about the paths of which the step has a version of its own.
	Agree func(paths []string) bool

	concerns Concerns // for a stage, instead of the lists
}

// Report says what became of a step's work.
type Report struct {
	Dropped []string // what is never published
	Rescued []string // refs that hold commits which were not published
	// Unpublished says why the repository was left as it was, or is "".
	Unpublished string
	// Revert holds the changes to protected files that are neither a checkout nor agreed to.
	Revert []hold.Change
}

// Publish brings the step's data into the real repositories, all of it or none. changes are the
// step's to protected files, with paths from the workspace. After an error the private
// directories may hold the only copy of a commit.
func (s *Step) Publish(host Host, guarded Guarded, changes []hold.Change) (Report, error) {
	pending, err := s.examineAll(host, guarded, changes)
	report := Report{Dropped: pending.Dropped, Revert: changes}
	if err != nil {
		return report, err
	}
	report.Revert = pending.Unexplained
	if report.Unpublished = s.consent(guarded, pending.Own, &report); report.Unpublished == "" {
		var ops []locktx.Op
		if ops, err = pending.Operations(); err == nil {
			err = commit(host.Init, ops)
		}
		if err == nil {
			return report, nil
		} else if clash := new(detached.Conflict); errors.As(err, clash) {
			report.Unpublished, err = clash.Error(), nil
		}
	}
	var rescueErr error
	report.Rescued, rescueErr = pending.Rescue()
	return report, errors.Join(err, rescueErr)
}

// examine stores the repository's new objects, which harm nothing until a ref names them. It returns
// the paths with a version of the step's own, and the changes to the work tree that Git did not make.
func (s *Step) examine(r *repo, host Host, guarded Guarded, changes []hold.Change) (p *proposal, own []string, left []hold.Change, err error) {
	if p, err = s.propose(r); err != nil {
		return nil, nil, nil, err
	}
	git := &inspector{host: host, repo: r}
	defer git.close()
	objects, err := git.rehash()
	if err != nil {
		return nil, nil, nil, err
	}
	v := newVetting(p, git, guarded, changes)
	if own, err = v.own(); err != nil {
		return nil, nil, nil, err
	}
	unexplained, err := v.notCheckedOut()
	if err != nil {
		return nil, nil, nil, err
	}
	ruled := r.relatives(guarded.Ruled)
	for _, c := range changes {
		if unexplained[c.Path] || withinAny(ruled, c.Path) {
			left = append(left, c)
		}
	}
	if len(objects) > 0 {
		err = git.install(objects)
	}
	return p, own, left, err
}

// consent returns why the step's own versions may not be published, or "". What the user agrees to is not reverted.
func (s *Step) consent(guarded Guarded, own []string, report *Report) string {
	ruled := func(name string) bool { return withinAny(guarded.Ruled, s.root+"/"+name) }
	if i := slices.IndexFunc(own, ruled); i >= 0 {
		return fmt.Sprintf("the step recorded its own version of %s, which is hidden or read-only; commit that outside Cordon", own[i])
	}
	paths := slices.Clone(own)
	for _, c := range report.Revert {
		if !ruled(c.Path) {
			paths = append(paths, c.Path)
		}
	}
	slices.Sort(paths)
	if paths = slices.Compact(paths); len(paths) > 0 && guarded.Agree(paths) {
		report.Revert = slices.DeleteFunc(report.Revert, func(c hold.Change) bool { return !ruled(c.Path) })
		return ""
	}
	// A new file that Git knows nothing of is only set aside, as in any step.
	if len(own) == 0 && !slices.ContainsFunc(report.Revert, func(c hold.Change) bool { return c.Before != nil }) {
		return ""
	}
	return fmt.Sprintf("the step made its own version of %s, which your tools would execute; "+
		"that needs your word, at a terminal or with --yes", termtext.List(paths))
}
