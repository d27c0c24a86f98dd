package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cordon/internal/dispatch/contract"
	"cordon/internal/dispatch/plan"
	"cordon/internal/journal"
	"cordon/internal/reason"
	"cordon/internal/stage"
	"cordon/internal/termtext"
	"cordon/runner"
)

// conform judges the work as it has ended. Of one that did not run to its end, it only says what it left.
func (j *job) conform(ctx context.Context, r *Result) error {
	data, _ := j.submission()
	if err := j.judge(ctx, data, r); err != nil {
		return err
	}
	if r.Execution != Succeeded {
		r.Report, r.Violations = nil, slices.DeleteFunc(r.Violations, func(v Violation) bool { return v.Reason != OutsideRoots })
	}
	if len(r.Violations) > 0 {
		r.Conformance = journal.CheckFailed
	} else if r.Execution == Succeeded {
		r.Conformance = journal.CheckPassed
	}
	return nil
}

// judge gives r the report in data, the stage's changes, and the violations. With an error it could not tell.
func (j *job) judge(ctx context.Context, data []byte, r *Result) error {
	var err error
	if data == nil {
		err = contract.Missing.Errorf("the model never called %s; try another model", SubmitTool)
	} else if r.Report, err = j.Task.Result.Parse(data); err == nil {
		err = j.cite(ctx, r.Report)
	}
	if coded, is := errors.AsType[*reason.Error](err); is {
		r.Report, r.Violations = nil, []Violation{{coded.Code, coded.Err.Error()}}
	} else if err != nil {
		return err
	}
	changes, now, err := j.changes(ctx)
	if err != nil {
		return err
	}
	j.compare(changes, now, r)
	return nil
}

// cite reads as the worker does, so that a citation cannot probe a file outside its scope.
func (j *job) cite(ctx context.Context, report *contract.Report) error {
	if len(report.Findings) == 0 {
		return nil
	}
	files, err := j.confined.FilesToRead(ctx, j.Stage)
	if err != nil {
		return err
	}
	defer files.Close()
	return j.Task.Result.Cite(report, files.Read)
}

// How the mark of a directory starts.
const (
	dirMark    = "dir "
	newDirMark = dirMark + "new "
)

// changes returns those of a writer's stage, and a mark of each that differs whenever the path does.
func (j *job) changes(ctx context.Context) (changes []runner.Change, marks map[string]string, err error) {
	if !j.Task.Writes() {
		return nil, nil, nil
	} else if changes, err = j.Runner.StageChanges(ctx, j.Stage); err != nil || len(changes) == 0 {
		return nil, nil, err
	}
	marks = map[string]string{}
	return changes, marks, j.Runner.ReadStage(ctx, j.Stage, func(s *stage.Stage) error {
		for _, c := range s.Changes() {
			switch {
			case c.After != nil && !c.After.IsDir():
				marks[c.Path] = fmt.Sprintf("%o %x", c.After.Mode, c.After.Sum)
			case c.Before != nil && !c.Before.IsDir():
				marks[c.Path] = "gone"
			case c.After == nil:
				marks[c.Path] = dirMark + "gone"
			case c.Before == nil:
				marks[c.Path] = fmt.Sprintf("%s%o", newDirMark, c.After.Mode)
			default:
				marks[c.Path] = fmt.Sprintf("%s%o", dirMark, c.After.Mode)
			}
		}
		return nil
	})
}

// compare holds the files that this worker changed, and not those that it inherited, against its scope and its claim.
func (j *job) compare(changes []runner.Change, now map[string]string, r *Result) {
	var inherited map[string]string
	if entries := j.talk.Entries(); len(entries) > 0 {
		inherited = entries[0].Inherited
	}
	own, ignored := map[string]bool{}, map[string]bool{}
	for _, marks := range []map[string]string{now, inherited} { // taking an earlier change back is a change too
		for path := range marks {
			if now[path] != inherited[path] {
				own[path] = true
			}
		}
	}
	var known, made []string
	for _, c := range changes {
		if known = append(known, c.Path); c.Kind != runner.Deleted {
			made = append(made, c.Path)
		}
		if ignored[c.Path] = c.Ignored; c.Ignored {
			r.Ignored++
		} else {
			r.Changes = append(r.Changes, Change{c.Path, string(c.Kind)})
		}
	}
	violate := func(code reason.Code, sentence string, paths []string, fine func(path string) bool) {
		if paths = slices.DeleteFunc(slices.Clone(paths), fine); len(paths) > 0 {
			r.Violations = append(r.Violations, Violation{code, sentence + ": " + termtext.List(paths)})
		}
	}
	holdsOneOf := func(paths []string) func(string) bool {
		return func(root string) bool {
			return slices.ContainsFunc(paths, func(path string) bool { return plan.Within(path, []string{root}) })
		}
	}
	changed := slices.Sorted(maps.Keys(own))
	violate(OutsideRoots, "changed outside the write roots", changed, func(path string) bool {
		roots := j.Task.Intent.WriteRoots
		return plan.Within(path, roots) || inherited[path] == "" && strings.HasPrefix(now[path], newDirMark) && holdsOneOf(roots)(path)
	})
	violate(OutsideRoots, "made, moved or removed a Git directory", changed, func(path string) bool { return ignored[path] || !stage.InGit(path) })
	violate(OutputMissing, "expected, but neither created nor changed", j.Task.Intent.ExpectedOutputs, holdsOneOf(made))
	if r.Report == nil {
		return
	}
	claimed := slices.DeleteFunc(slices.Clone(r.Report.ChangedPaths), func(path string) bool { return path == "." })
	violate(WrongClaim, "changed, but not in changed_paths", changed, func(path string) bool {
		return ignored[path] || now[path] == "" || strings.HasPrefix(now[path], dirMark) || plan.Within(path, claimed)
	})
	violate(WrongClaim, "in changed_paths, but not changed", claimed, holdsOneOf(append(known, changed...)))
}
