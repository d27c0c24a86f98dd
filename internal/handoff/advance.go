package handoff

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"cordon/internal/filetree"
	"cordon/internal/flock"
	"cordon/internal/stage"
	"cordon/runner"
)

// Move is a change of the coordinator's own to the target: an apply if it has a Stage, and else a commit.
type Move struct {
	Name  string // unique in the dispatch
	Stage string
	How   runner.Applying
	Paths []string // those to commit

	// Basis is the record's when the stage was opened, and Saw the Sources digest that its checks and review saw.
	// Either may be "" if nothing has judged it.
	Basis, Saw string
}

// Moved is a Move that took effect.
type Moved struct {
	Name   string   `json:"name"`
	Stage  string   `json:"stage,omitempty"`
	Paths  []string `json:"paths"` // files and links
	Commit string   `json:"commit,omitempty"`
}

// intent is stored before a Move begins, so that its effect is known for the coordinator's own after a crash.
type intent struct {
	Moved
	Began int64
	Files filetree.Tree // what an apply leaves at its Paths
}

// Trailer must be among the trailers of the commit that the Move with this name makes.
func (h *Record) Trailer(name string) string {
	return fmt.Sprintf("Cordon-Dispatch: %s (%s)", h.id, name)
}

// Advance passes the gate and calls do, whose effect is then no drift. It does neither if a Move of that
// name has taken effect before. A commit that a hook has altered returns its Moved and a *Drift.
// do may call Info, Save and Trailer, and no other method.
func (h *Record) Advance(ctx context.Context, m Move, do func() error) (Moved, error) {
	h.looking.Lock()
	defer h.looking.Unlock()
	if done, found := h.moved(m.Name); found {
		return done, nil
	} else if h.Info().Stage != "" {
		return Moved{}, BadTarget.Errorf("this dispatch works for a stage, so it may not change the workspace; apply that stage instead")
	} else if err := h.ready(); err != nil {
		return Moved{}, err
	}
	seen, err := h.look(ctx, m.Name)
	if done, found := h.moved(m.Name); found { // the look found what a dead coordinator did
		return done, nil
	} else if err != nil {
		return Moved{}, err
	}
	pending, err := h.intend(ctx, m)
	if err != nil {
		return Moved{}, err
	}
	if err := h.approve(baseline{seen, pending}, func(i *Info) { i.decide(m.Name, Passed, seen, nil) }); err != nil {
		return Moved{}, err
	}
	failure := do()
	ctx = context.WithoutCancel(ctx)
	now, err := h.settle(ctx)
	done, found := h.moved(m.Name)
	if err = errors.Join(failure, err); err == nil && !found {
		err = fmt.Errorf("%s left no trace in the workspace; see `cordon stage list` and `git log`, and resume", m.Name)
	} else if err == nil && m.Stage == "" && h.rewritten(now, m.Paths) {
		_, err = h.look(ctx, m.Name)
	}
	return done, err
}

// rewritten reports whether a commit may hold what no check saw, as when a hook formats or adds files.
func (h *Record) rewritten(now view, paths []string) bool {
	want := h.approved.Seen
	return !maps.Equal(want.Index, now.Index) ||
		slices.ContainsFunc(paths, func(name string) bool { return !filetree.Same(want.Files.Tree.Find(name), now.Files.Tree.Find(name)) })
}

func (h *Record) moved(name string) (Moved, bool) {
	moves := h.Info().Moves
	if i := slices.IndexFunc(moves, func(m Moved) bool { return m.Name == name }); i >= 0 {
		return moves[i], true
	}
	return Moved{}, false
}

func (h *Record) intend(ctx context.Context, m Move) (*intent, error) {
	if m.Basis != "" && m.Basis != h.Info().Basis {
		return nil, CheckStale.Errorf("the checks for %s came before you accepted other content, and no longer count; dispatch it again, or review and finish it yourself", m.Name)
	}
	in := &intent{Moved: Moved{Name: m.Name, Paths: m.Paths}, Began: time.Now().UnixNano()}
	if m.Stage == "" {
		return in, nil
	}
	info, err := h.target.FindStage(ctx, m.Stage, true)
	if err != nil {
		return nil, err
	}
	held, err := stage.Hold(info, flock.Shared, h.target.Progress())
	if err != nil {
		return nil, err
	}
	defer held.Close()
	if err := held.Scan(ctx); err != nil {
		return nil, err
	} else if m.Saw != "" && m.Saw != held.Content().Sources {
		return nil, CheckStale.Errorf("stage %s has changed since it was checked; see `cordon stage diff %[1]s`, and apply it yourself if it is right", info.ID)
	}
	in.Stage, in.Paths = info.ID, nil
	for _, c := range held.Select(m.How.Exclude, m.How.NoIgnored).Changes {
		if counts(c.Before) || counts(c.After) {
			in.Paths = append(in.Paths, c.Path)
		}
		if counts(c.After) {
			in.Files = append(in.Files, filetree.Entry{Path: c.Path, Mode: c.After.Mode, Sum: c.After.Sum})
			plain(&in.Files[len(in.Files)-1])
		}
	}
	return in, nil
}
