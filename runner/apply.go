package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cordon/internal/detached"
	"cordon/internal/flock"
	"cordon/internal/gitstep"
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

// ErrStageChanged means that a stage no longer has the sources that were to be applied.
var ErrStageChanged = errors.New("it has changed since it was checked")

// Applying says what of a stage to leave out.
type Applying struct {
	Exclude   []string // globs, from the top of the workspace
	NoIgnored bool
	NoGit     bool // its commits, refs and index

	Session string // recorded, to group operations
	Sources string // if set, the digest of that name which the stage must still have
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
	atOnce bool // it follows a path rule's step
	idle   bool // there was nothing to write

	objections map[string]*protect.Objection
	git        *gitstep.Pending
	gitMoved   bool // the conflict is in the repository
}

// ApplyStage brings a stage's changes and commits into the workspace, all of them or none.
func (r *Runner) ApplyStage(ctx context.Context, info stage.Info, how Applying) (Applied, error) {
	a := application{Runner: r, Applied: Applied{Stage: info.ID}}
	if r.confined != nil {
		return a.Applied, refusal{errors.New("a role cannot apply a stage; leave that to whoever started it")}
	}
	r.Wait() // the box of a finished step holds the stage until that is gone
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
	op := HostOperation{Kind: "apply", Args: slices.Concat([]string{info.ID}, how.Exclude), Facts: journal.Facts{Session: how.Session, Stage: info.ID, Content: a.stage.Select(how.Exclude, how.NoIgnored).Content()}}
	if how.Sources != "" && how.Sources != a.stage.Content().Sources {
		op.Refusal = refusal{fmt.Errorf("stage %s was not applied: %w; check it again", info.ID, ErrStageChanged)}
	}
	_, err = r.Perform(ctx, a.s, op, func(record *journal.Record) error {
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
	sel := a.judge(how)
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
	plan, conflicts, err := sel.Plan(ctx, a.rules, !a.atOnce)
	if a.Conflicts = conflicts; err != nil || len(conflicts) > 0 {
		return err
	}
	if a.idle = len(plan.Items)+len(plan.Marks)+len(ops) == 0; a.idle && a.atOnce {
		return nil
	}
	if plan.Git, err = locktx.Reverse(ops); err != nil {
		return err
	} else if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return turn.Commit(a.config.Init, plan)
}
