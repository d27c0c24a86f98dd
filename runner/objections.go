package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"cordon/internal/filetree"
	"cordon/internal/hold"
	"cordon/internal/journal"
	"cordon/internal/protect"
	"cordon/internal/stage"
	"cordon/internal/termtext"
)

// judge selects the changes, and finds the objections to the files among them.
func (a *application) judge(how Applying, leave ...string) *stage.Selection {
	sel := a.stage.Select(how.Exclude, how.NoIgnored, leave...)
	a.Changes, a.Left, a.objections = len(sel.Changes), sel.Left, map[string]*protect.Objection{}
	var ignored []string
	for _, c := range sel.Changes {
		if o := sel.Judge(a.rules, c); o != nil {
			if a.objections[c.Path] = o; !o.Final && sel.Ignored(c) {
				ignored = append(ignored, c.Path)
			}
		}
	}
	// Packages ship editor settings. A direct step would not fail over those either.
	if a.atOnce && len(ignored) > 0 && len(leave) == 0 && !a.hasFinal() {
		a.record.Note(journal.TagProtectedArtifact, "a change to an ignored, protected file was left out")
		a.config.Notify("left out, since your tools would execute it: " + termtext.List(ignored))
		return a.judge(how, ignored...)
	}
	return sel
}

func (a *application) hasFinal() bool {
	gravest := protect.Gravest(slices.Collect(maps.Values(a.objections))...)
	return gravest != nil && gravest.Final
}

// examineGit adds the objections to the commits and the index, and takes away those to a mere checkout.
func (a *application) examineGit(ctx context.Context, sel *stage.Selection) (err error) {
	git, root := a.stage.Git, a.s.Workspace.Root+"/"
	if git == nil && !sel.NewRepository() {
		return nil
	}
	if a.venue.image == nil {
		if a.s.onHost() {
			return errors.New("a stage's Git data is checked in a container, and host mode has none; choose an engine with --engine")
		}
		if a.venue, err = a.Runner.venue(ctx, a.s); err == nil {
			a.venue.image, err = a.acquireImage(ctx, a.s)
		}
		if err != nil {
			return err
		}
	}
	if git == nil {
		if git, err = sel.Adopt(a.venue.User); err != nil {
			a.objections[".git"] = &protect.Objection{Path: ".git", Reason: "the new repository cannot be taken over: " + err.Error(), Final: true}
			return nil //nolint:nilerr // it is an objection
		}
	}
	var checkouts []hold.Change
	for _, c := range sel.Changes {
		if a.objections[c.Path] != nil && sel.MayBeCheckout(c) {
			checkouts = append(checkouts, hold.Change{Path: c.Path, Gone: c.After == nil})
		}
	}
	judged := map[string]*protect.Objection{}
	concerns := func(absolute string, edit protect.Edit) *protect.Objection {
		name := strings.TrimPrefix(absolute, root)
		o := a.rules.Judge(name, edit)
		// A commit can hold a bare repository that the stage's files do not.
		if o == nil && !edit.Removed && (path.Base(name) == "HEAD" || sel.InBareRepository(name)) {
			o = protect.Executed(name)
		}
		if o != nil {
			judged[name] = protect.Gravest(judged[name], o)
		}
		return o
	}
	if a.Git, a.Dropped, err = git.Moves(); err == nil {
		// Trying the same work again rescues it under the same names.
		id := a.stage.ID + "-" + journal.Hash(fmt.Sprint(a.Git))[len("sha256:"):][:8]
		a.git, err = git.Examine(a.gitHost(a.s, a.venue, id), concerns, checkouts)
	}
	if err != nil {
		return fmt.Errorf("stage %s was not applied: %w; mend that in the stage, or pass --no-git", a.stage.ID, err)
	}
	explained := map[string]bool{}
	for _, c := range checkouts {
		explained[c.Path] = true
	}
	for _, c := range a.git.Unexplained {
		explained[c.Path] = false
	}
	maps.DeleteFunc(a.objections, func(name string, _ *protect.Objection) bool { return explained[name] })
	for _, name := range a.git.Own {
		o := *protect.Gravest(judged[name], protect.Executed(name))
		if o.Reason += ", and the index or a commit has the stage's own version"; stage.InGit(name) {
			o.Reason = "an unfinished `git am` would apply it, and it may change any file"
		}
		a.objections[name] = protect.Gravest(&o, a.objections[name])
	}
	return nil
}

// consent refuses the stage for its objections, unless the user's word lifts them all.
func (a *application) consent() error {
	if len(a.objections) == 0 {
		return nil
	}
	final := a.hasFinal()
	var objections []protect.Objection
	for _, name := range slices.SortedFunc(maps.Keys(a.objections), filetree.Compare) {
		objections = protect.Gather(objections, *a.objections[name])
	}
	var names, lines []string
	for _, o := range objections {
		if o.Final == final {
			names, lines = append(names, o.Path), append(lines, o.Path+": "+o.Reason)
		}
	}
	if !final && a.config.Confirm(fmt.Sprintf("Stage %s has its own version of %s, which your tools would execute. Apply it?", a.stage.ID, termtext.List(names))) {
		return nil
	}
	a.Objections = objections
	a.record.Note(journal.TagProtectedArtifact, "a stage changed a protected path, or broke a path rule")
	next := fmt.Errorf("see `cordon stage diff %s`; `cordon stage apply %[1]s --exclude PATH` leaves a file's change out, and --no-git the commits and the index", a.stage.ID)
	if final && a.record.Kind == "git" {
		next = errors.New("not even Git may change such a file, so run this command outside Cordon")
	} else if !final {
		next = fmt.Errorf("%w; %w", ErrNeedsWord, next)
	}
	return a.refuse("it changes what is protected", lines, next)
}
