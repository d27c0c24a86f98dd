package checkpoint

import (
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"cordon/internal/filetree"
	"cordon/internal/fileview"
	"cordon/internal/swap"
)

// planner compares three trees: the workspace before the run, after it, and now.
type planner struct {
	swap.Plan
	Undoing
	delta
	now       filetree.Tree // all but the changed paths are Opaque in it
	time      int64
	marks     swap.Marking
	conflicts []string
	skipped   []string // earlier conflicts
}

func (v *Review) plan(ctx context.Context, how Undoing) (p *planner, err error) {
	p = &planner{
		Plan: swap.Plan{Root: v.store.root, Name: swap.NewID(), Done: v.path(lastDir)}, Undoing: how, delta: v.delta,
		time: time.Now().UnixNano(),
	}
	for _, glob := range how.Exclude {
		matches := func(e filetree.Entry) bool { return e.Path != filetree.Top && filetree.Matches(glob, e.Path) }
		if !slices.ContainsFunc(v.delta.Before, matches) && !slices.ContainsFunc(v.delta.After, matches) {
			return nil, fmt.Errorf("--exclude %q matches no change; give a path from the top of the workspace, as `cordon checkpoint diff` shows it", glob)
		}
		p.Before, p.After = slices.DeleteFunc(slices.Clone(p.Before), matches), slices.DeleteFunc(slices.Clone(p.After), matches)
	}
	for {
		if err := p.compare(ctx, v); err != nil {
			return nil, fmt.Errorf("compare checkpoint %s with the workspace: %w", v.ID, err)
		} else if !how.Skip || len(p.conflicts) == 0 {
			return p, nil
		}
		p.skip()
	}
}

// skip forgets the changes at and below each conflict. That may bring a directory above one into conflict.
func (p *planner) skip() {
	left := map[string]bool{}
	for _, name := range p.conflicts {
		left[name] = true
	}
	below := func(e filetree.Entry) bool {
		for e.Path != filetree.Top && !left[e.Path] {
			e.Path = path.Dir(e.Path)
		}
		return left[e.Path]
	}
	p.Before, p.After = slices.DeleteFunc(slices.Clone(p.Before), below), slices.DeleteFunc(slices.Clone(p.After), below)
	p.skipped = append(p.skipped, p.conflicts...)
}

func (p *planner) compare(ctx context.Context, v *Review) (err error) {
	p.Items, p.conflicts, p.marks = nil, nil, swap.Marking{}
	p.now, err = survey(ctx, v.files, func(e *fileview.Entry) bool { return p.Before.Find(e.Path) == nil && p.After.Find(e.Path) == nil })
	if err == nil {
		p.now, err = filetree.Hash(ctx, v.files.Place(), p.now, v.store.runner.Progress().Of("hashing the changed files"))
	}
	if err != nil {
		return err
	}
	whole := "" // the last path that took all below it along
	for _, c := range filetree.Changes(p.Before, p.After) {
		if (whole == "" || !filetree.Within(whole, c.Path)) && p.undo(c) {
			whole = c.Path
		}
	}
	p.Marks = p.marks.Sorted()
	return nil
}

// undo plans one change, and reports whether that settles all below it too.
func (p *planner) undo(c filetree.Change) (whole bool) {
	now, parent := p.now.Find(c.Path), p.now.Find(path.Dir(c.Path))
	switch {
	case now != nil && now.Opaque || parent != nil && parent.Opaque && parent.IsDir():
		return p.conflict(c.Path)
	case c.Before.IsDir() && now.IsDir():
		if !c.After.IsDir() || now.Perm() == c.Before.Perm() {
			return false
		} else if now.Perm() != c.After.Perm() && !p.Force {
			p.conflict(c.Path)
		}
		p.marks.Of(now).NewMode = now.Mode&^0o777 | c.Before.Perm()
		return false
	case filetree.Same(now, c.Before):
		return true
	case !parent.IsDir():
		return p.conflict(c.Path)
	}
	item := swap.Item{Path: c.Path, Old: p.now.Sub(c.Path), New: p.Before.Sub(c.Path)}
	if slices.ContainsFunc(item.Old, func(e filetree.Entry) bool { return e.Opaque }) { // it holds what the run did not make
		return (c.Before != nil || !c.After.IsDir()) && p.conflict(c.Path)
	}
	for i := 0; i < len(item.Old) && !p.Force; i++ {
		name := filetree.Join(c.Path, item.Old[i].Path)
		_, shared := slices.BinarySearchFunc(p.Shared, name, filetree.Compare)
		if shared || !filetree.Same(&item.Old[i], p.After.Find(name)) {
			p.conflict(name)
		}
	}
	if now == nil && c.After != nil && !p.Force {
		p.conflict(c.Path)
	}
	for i := range item.New {
		item.New[i].ModTime = p.time // or a build tool would keep what it built from the run's version
	}
	p.Items, p.marks.Of(parent).NewTime = append(p.Items, item), p.time
	return true
}

func (p *planner) conflict(name string) (whole bool) {
	p.conflicts = append(p.conflicts, name)
	return true
}
