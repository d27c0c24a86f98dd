package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"cordon/internal/detached"
	"cordon/internal/filetree"
	"cordon/internal/flock"
	"cordon/internal/gitstep"
	"cordon/internal/hold"
	"cordon/internal/journal"
	"cordon/internal/locktx"
	"cordon/internal/protect"
	"cordon/internal/stage"
	"cordon/internal/termtext"
)

// ErrNeedsWord means that only the user's word is missing for a stage to be applied.
var ErrNeedsWord = errors.New("that needs your word, at a terminal or with --yes")

// ErrNoMatch means that a change which the user meant to leave out might have been applied.
var ErrNoMatch = errors.New("matches none of the stage's changes")

// Applying says what of a stage to leave out.
type Applying struct {
	Exclude   []string // globs, from the top of the workspace
	NoIgnored bool
	NoGit     bool // its commits, refs and index
}

// Applied is what became of applying a stage.
type Applied struct {
	Stage      string              `json:"stage"`
	Receipt    string              `json:"receipt"`
	Changes    int                 `json:"changes"`
	Left       int                 `json:"left_out"`
	Git        []gitstep.Move      `json:"git,omitempty"`
	Objections []protect.Objection `json:"objections,omitempty"`
	Conflicts  []string            `json:"conflicts,omitempty"`
	Dropped    []string            `json:"git_dropped,omitempty"`
	Rescued    []string            `json:"git_rescued,omitempty"`
}

// application is one attempt to apply a stage that is held alone, and has been scanned.
type application struct {
	*Runner
	s *Setting
	Applied
	stage  *stage.Stage
	rules  *protect.Rules
	venue  venue // for checking Git's data
	record *journal.Record
	prompt bool // it follows the step at once
	idle   bool // there was nothing to write

	objections map[string]*protect.Objection
	git        *gitstep.Pending
	gitMoved   bool // the conflict is in the repository
}

// ApplyStage brings a stage's changes and commits into the workspace, all of them or none.
func (r *Runner) ApplyStage(ctx context.Context, info stage.Info, how Applying) (Applied, error) {
	a := application{Runner: r, Applied: Applied{Stage: info.ID}}
	var err error
	if a.s, err = r.Setting(); err != nil {
		return a.Applied, err
	}
	if a.stage, err = stage.Hold(info, flock.Exclusive, r.config.Progress); err != nil {
		return a.Applied, err
	}
	defer a.stage.Close()
	if a.stage.State == stage.Applied {
		return a.Applied, fmt.Errorf("stage %s is applied already; `cordon stage undo %[1]s` takes it back", info.ID)
	}
	if a.rules, err = r.StageRules(ctx); err == nil {
		err = a.stage.Scan(ctx)
	}
	if err != nil {
		return a.Applied, err
	}
	for _, glob := range how.Exclude {
		if a.stage.Select([]string{glob}, false).Left == 0 {
			return a.Applied, fmt.Errorf("--exclude %q %w; write the path from the top of the workspace as `cordon stage diff` does, or start with **/ for any depth", glob, ErrNoMatch)
		}
	}
	if how.NoGit && a.stage.Git == nil {
		how.Exclude = append(slices.Clip(how.Exclude), ".git")
	}
	a.stage.KeepOriginals()
	op := HostOperation{Kind: "apply", Args: slices.Concat([]string{info.ID}, how.Exclude), Facts: journal.Facts{Stage: info.ID, Content: a.stage.Select(how.Exclude, how.NoIgnored).Content()}}
	err = r.record(ctx, a.s, op, func(record *journal.Record) error {
		a.record, a.Receipt = record, record.ID
		defer func() {
			if a.venue.image != nil {
				_ = a.venue.image.Close() // it only holds a lock
			}
		}()
		if err := a.apply(ctx, how); err != nil {
			return err
		}
		return a.stage.Seal()
	})
	return a.Applied, err
}

// StageRules returns what a stage of this workspace may change, once it has followed its own links too.
func (r *Runner) StageRules(ctx context.Context) (*protect.Rules, error) {
	s, err := r.Setting()
	if err != nil {
		return nil, err
	}
	if notice := s.ProjectNotice(); notice != "" {
		r.config.Notify(notice)
	}
	sc, err := r.scope(s)
	if err != nil {
		return nil, err
	}
	return sc.Rules, sc.Follow(ctx)
}

func (a *application) apply(ctx context.Context, how Applying) error {
	if err := a.stage.Follow(a.rules); err != nil {
		return err
	}
	sel := a.stage.Select(how.Exclude, how.NoIgnored)
	a.Changes, a.Left, a.objections = len(sel.Changes), sel.Left, map[string]*protect.Objection{}
	for _, c := range sel.Changes {
		if o := sel.Judge(a.rules, c); o != nil {
			a.objections[c.Path] = o
		}
	}
	if !a.hasFinal() && !how.NoGit {
		if err := a.examineGit(ctx, sel); err != nil {
			return err
		}
	}
	if err := a.consent(); err != nil {
		return err
	}
	err := a.write(ctx, sel)
	if clash := new(detached.Conflict); errors.As(err, clash) {
		a.Conflicts, err = []string{clash.Error()}, nil
	}
	if len(a.Conflicts) > 0 {
		return errors.Join(a.conflict(), err)
	} else if err != nil {
		return fmt.Errorf("apply stage %s: %w", a.stage.ID, err)
	}
	if len(a.Dropped) > 0 {
		a.config.Notify(droppedNotice(a.Dropped))
	}
	if len(a.stage.Special) > 0 {
		a.config.Notify("pipes and sockets are not applied: " + termtext.List(a.stage.Special))
	}
	return nil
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
		if o == nil && !edit.Removed && (strings.EqualFold(path.Base(name), "HEAD") || sel.InBareRepository(name)) {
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
	if !final {
		next = fmt.Errorf("%w; %w", ErrNeedsWord, next)
	}
	return a.refuse("it changes what is protected", lines, next)
}

func (a *application) conflict() error {
	next := fmt.Sprintf("put those back, or leave them out with `cordon stage apply %s --exclude PATH`", a.stage.ID)
	if a.gitMoved {
		next = fmt.Sprintf("`cordon stage apply %s --no-git` applies the files alone", a.stage.ID)
	}
	if len(a.Rescued) > 0 {
		next = "its commits are kept in " + termtext.List(a.Rescued) + "; take one with `git merge REF`, and then " + next
	}
	return a.refuse("the workspace has changed since it was opened", a.Conflicts, errors.New(next))
}

func (a *application) refuse(why string, lines []string, next error) error {
	return refusal{fmt.Errorf("stage %s was not applied, because %s:\n%s%w", a.stage.ID, why, indented(lines), next)}
}

// indented gives the first few lines, each of which stays one line whatever it holds.
func indented(lines []string) string {
	var text strings.Builder
	for i, line := range lines {
		if i == termtext.Listed {
			fmt.Fprintf(&text, "  and %d more\n", len(lines)-i)
			break
		}
		text.WriteString("  " + termtext.Line(line) + "\n")
	}
	return text.String()
}

// write makes the changes, unless it finds conflicts.
func (a *application) write(ctx context.Context, sel *stage.Selection) error {
	turn, err := a.stages(a.s).Lock(ctx)
	if err != nil {
		return err
	}
	defer turn.Close()
	var ops []locktx.Op
	if a.git != nil {
		ops, err = a.git.Operations()
	}
	if clash := new(detached.Conflict); errors.As(err, clash) {
		a.Conflicts, a.gitMoved = []string{clash.Error()}, true
		a.Rescued, err = a.git.Rescue()
		return err
	} else if err == nil && sel.NewRepository() { // that one is not in the workspace yet
		ops, err = nil, locktx.Commit(ops)
	}
	if err != nil {
		return err
	}
	plan, conflicts, err := sel.Plan(ctx, a.rules, !a.prompt)
	if a.Conflicts = conflicts; err != nil || len(conflicts) > 0 {
		return err
	}
	if a.idle = len(plan.Items)+len(plan.Marks)+len(ops) == 0; a.idle && a.prompt {
		return nil
	}
	if plan.Git, err = locktx.Reverse(ops); err != nil {
		return err
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return turn.Commit(a.config.Init, plan)
}

// UndoStage takes back an applied stage, unless the user has changed something of it since. It returns the record's id.
func (r *Runner) UndoStage(ctx context.Context, info stage.Info) (receipt string, err error) {
	s, err := r.Setting()
	if err != nil {
		return "", err
	}
	held, err := stage.Hold(info, flock.Exclusive, r.config.Progress)
	if err != nil {
		return "", err
	}
	defer held.Close()
	if held.State != stage.Applied {
		return "", fmt.Errorf("stage %s is %s, so there is nothing to undo", info.ID, held.State)
	}
	op := HostOperation{Kind: "undo", Args: []string{info.ID}, Facts: journal.Facts{Stage: info.ID}}
	err = r.record(ctx, s, op, func(record *journal.Record) error {
		receipt = record.ID
		turn, err := r.stages(s).Lock(ctx)
		if err != nil {
			return err
		}
		defer turn.Close()
		plan, err := held.Inverse()
		if err == nil {
			err = turn.Commit(r.config.Init, plan)
		}
		if errors.As(err, new(detached.Conflict)) || errors.Is(err, locktx.ErrConflict) {
			return refusal{fmt.Errorf("stage %s was not undone, since later work would be lost:\n%sput that back as the stage left it, or undo later stages first", info.ID, indented([]string{err.Error()}))}
		} else if err != nil {
			return fmt.Errorf("undo stage %s: %w", info.ID, err)
		}
		return nil
	})
	return receipt, err
}
