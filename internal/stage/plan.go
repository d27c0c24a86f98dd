package stage

import (
	"cmp"
	"context"
	"os"
	"path"
	"slices"
	"time"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/gitstep"
	"cordon/internal/nolink"
	"cordon/internal/protect"
	"cordon/internal/swap"
	"cordon/sandbox"
)

// planner compares three trees: the stage as it began, the stage now, and the workspace now.
type planner struct {
	*Selection
	ctx       context.Context
	rules     *protect.Rules
	live      nolink.Cursor
	now       int64
	plan      swap.Plan
	marks     swap.Marking
	conflicts []string
}

// Plan turns the changes into a transaction, and lists the paths that the user has changed too.
// With late, what the steps wrote counts as written now.
func (sel *Selection) Plan(ctx context.Context, rules *protect.Rules, late bool) (_ *swap.Plan, conflicts []string, err error) {
	root, err := nolink.Open(sel.Workspace)
	if err != nil {
		return nil, nil, explain("open the workspace", err)
	}
	defer root.Close()
	p := planner{
		Selection: sel, ctx: ctx, rules: rules, live: nolink.Cursor{Top: root}, now: time.Now().UnixNano(),
		plan: swap.Plan{Root: sel.Workspace, Name: swap.NewID(), Done: sel.path(lastDir)}, marks: swap.Marking{},
	}
	defer p.live.Close()
	whole := "" // the last item, which takes all below it along
	for before, after := range filetree.Pairs(sel.base.Tree, sel.after) {
		name := cmp.Or(before, after).Path
		switch {
		case whole != "" && filetree.Within(whole, name):
		case !filetree.Same(before, after):
			var merged bool
			if merged, err = p.mergeDir(before, after); err == nil && !merged {
				whole, err = name, p.replace(name)
			}
		case after.IsFile() && after.ModTime != before.ModTime:
			err = p.touch(before, after)
		}
		if err != nil {
			return nil, nil, explain("compare the stage with the workspace", err)
		}
	}
	p.plan.Marks = p.marks.Sorted()
	if late {
		p.bringForward()
	}
	return &p.plan, p.conflicts, nil
}

// Conflicts lists the paths that the user has changed too.
func (sel *Selection) Conflicts(ctx context.Context, rules *protect.Rules) ([]string, error) {
	if sel.NewRepository() { // which is not ready to be planned
		sel = sel.Select([]string{".git"}, false)
	}
	_, conflicts, err := sel.Plan(ctx, rules, false)
	return conflicts, err
}

// mergeDir deals with a directory that both the stage and the workspace have, whose entries then count one by one.
func (p *planner) mergeDir(before, after *filetree.Entry) (merged bool, err error) {
	if !after.IsDir() || before != nil && !before.IsDir() || after.Path == ".git" {
		return false, nil
	}
	now, err := filetree.Look(&p.live, after.Path)
	switch {
	case err != nil || !now.IsDir():
		return false, err
	case before == nil || now.Perm() == after.Perm():
	case now.Perm() == before.Perm():
		p.marks.Of(now).NewMode = now.Mode&^0o777 | after.Perm()
	default:
		p.conflicts = append(p.conflicts, after.Path)
	}
	return true, nil
}

func (p *planner) replace(name string) error {
	item := swap.Item{Path: name, Old: p.base.Tree.Sub(name), New: p.after.Sub(name), Source: p.dir, From: filesDir + "/" + name}
	if slices.ContainsFunc(item.Old, func(e filetree.Entry) bool { return e.Opaque }) {
		return nil // such a change is forbidden, and only a diff comes this far
	}
	parent, err := filetree.Look(&p.live, path.Dir(name))
	if err != nil {
		return err
	} else if !parent.IsDir() { // it is gone, or a link has taken its place
		if dir := path.Dir(name); len(item.New) > 0 && !slices.Contains(p.conflicts[max(len(p.conflicts)-1, 0):], dir) {
			p.conflicts = append(p.conflicts, dir)
		}
		return nil
	}
	if name == ".git" && p.NewRepository() {
		item.Source, item.From = p.path(adoptedDir), name
		if item.New, err = scanAt(p.ctx, item.Source, name); err != nil {
			return err
		}
	}
	now, err := p.scan(name)
	if err != nil || len(filetree.Changes(now, item.New)) == 0 { // the user has made the same change
		return err
	}
	p.conflicts = append(p.conflicts, swap.Differing(name, item.Old, now)...)
	p.plan.Items, p.marks.Of(parent).NewTime = append(p.plan.Items, item), p.now
	return nil
}

// scan reads what the workspace has at name, and nothing that is hidden.
func (p *planner) scan(name string) (filetree.Tree, error) {
	dir, base, err := p.live.Parent(name)
	if err != nil {
		return nil, err
	}
	place := filetree.Place{Dir: dir, Name: base}
	l, err := filetree.List(p.ctx, place, filetree.Options{Insist: true, Opaque: func(below string) bool { return p.rules.Hides(filetree.Join(name, below)) }})
	if err != nil {
		return nil, err
	}
	defer l.Close()
	return filetree.Hash(p.ctx, place, l.Tree, nil)
}

func scanAt(ctx context.Context, parent, name string) (filetree.Tree, error) {
	dir, err := nolink.Open(parent)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return filetree.Scan(ctx, filetree.Place{Dir: dir, Name: name})
}

// touch passes on a new time alone, as make needs for a stamp file, unless anything speaks against it.
func (p *planner) touch(before, after *filetree.Entry) error {
	if before.Opaque || p.excluded(after.Path) || p.rules.Judge(after.Path, protect.Edit{}) != nil {
		return nil
	} else if p.noIgnored && p.Ignored(filetree.Change{Path: after.Path, Before: before, After: after}) { // what it vouches for is left out
		return nil
	}
	now, err := filetree.Look(&p.live, after.Path)
	if err == nil && now.IsFile() && now.ModTime == before.ModTime {
		p.marks.Of(now).NewTime = after.ModTime
	}
	return err
}

// bringForward moves the times from the stage's life to the present, in their order.
// Otherwise a build tool would take what the user built meanwhile for newer than the changed sources.
func (p *planner) bringForward() {
	var times []*int64
	consider := func(t *int64) {
		if *t >= p.Created.UnixNano() && *t < p.now {
			times = append(times, t)
		}
	}
	for _, item := range p.plan.Items {
		for i := range item.New {
			consider(&item.New[i].ModTime)
		}
	}
	for i := range p.plan.Marks {
		consider(&p.plan.Marks[i].NewTime)
	}
	slices.SortFunc(times, func(a, b *int64) int { return cmp.Compare(*b, *a) })
	was, is := p.now, p.now
	for _, t := range times {
		if *t != was {
			was, is = *t, is-1
		}
		*t = is
	}
}

// Adopt treats a new repository as a Git step treats one: its data goes into another, of Cordon's making.
func (sel *Selection) Adopt(user sandbox.User) (*gitstep.Step, error) {
	dir := sel.path(adoptedDir)
	if err := cmp.Or(durable.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return nil, err
	}
	var hidden []string
	for _, name := range sel.Hidden() {
		hidden = append(hidden, sel.Workspace+"/"+name)
	}
	return gitstep.AdoptStaged(dir, sel.Workspace, sel.Files(), hidden, user)
}

// Inverse plans the undoing of an applied stage.
func (s *Stage) Inverse() (*swap.Plan, error) {
	plan, err := swap.Inverse(s.path(lastDir), swap.NewID())
	if err == nil {
		plan.Git, err = gitstep.Tolerate(plan.Git)
	}
	return plan, err
}
