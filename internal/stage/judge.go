package stage

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"cordon/internal/filetree"
	"cordon/internal/journal"
	"cordon/internal/protect"
)

// Selection is the changes of a stage that are to be applied.
type Selection struct {
	*Stage
	Changes []filetree.Change
	Left    int // changes that are left out

	after     filetree.Tree
	excluded  func(path string) bool
	noIgnored bool
	bare      map[string]bool // the directories that are repositories, once that was asked
}

// Select leaves out the changes at and below what the globs match, those at the paths and, with noIgnored, the ignored ones.
func (s *Stage) Select(globs []string, noIgnored bool, paths ...string) *Selection {
	sel := &Selection{Stage: s, noIgnored: noIgnored, excluded: func(name string) bool {
		return slices.ContainsFunc(globs, func(glob string) bool { return filetree.Matches(glob, name) })
	}}
	changes := s.Changes()
	left := map[string]bool{}
	for _, c := range changes {
		left[c.Path] = sel.excluded(c.Path) || noIgnored && s.Ignored(c)
	}
	for _, name := range paths {
		left[name] = true
	}
	// What stays keeps its directories, and a directory that is not made takes along what it would hold.
	for _, c := range changes {
		for dir := path.Dir(c.Path); left[c.Path] && c.Before != nil && dir != filetree.Top && !s.seen.Tree.Find(dir).IsDir(); dir = path.Dir(dir) {
			left[dir] = true
		}
	}
	for before, after := range filetree.Pairs(s.base.Tree, s.seen.Tree) {
		name := cmp.Or(before, after).Path
		if dir := path.Dir(name); left[dir] && !s.base.Tree.Find(dir).IsDir() {
			left[name] = true
		}
		if left[name] {
			if !filetree.Same(before, after) {
				sel.Left++
			}
			after = before
		}
		if after != nil {
			sel.after = append(sel.after, *after)
		}
	}
	sel.Changes = filetree.Changes(s.base.Tree, sel.after)
	return sel
}

// Content identifies the stage without the changes that are left out.
func (sel *Selection) Content() *journal.Content { return contentOf(sel.after) }

// NewRepository reports whether the stage has made a repository of a workspace that was none.
func (sel *Selection) NewRepository() bool {
	return sel.Git == nil && sel.base.Tree.Find(".git") == nil && sel.after.Find(".git").IsDir()
}

// Judge returns the objection to a change, or nil. A new repository's data is judged when it is published.
func (sel *Selection) Judge(rules *protect.Rules, c filetree.Change) *protect.Objection {
	if sel.NewRepository() && filetree.Within(".git", c.Path) {
		return nil
	}
	var found []*protect.Objection
	if c.Before != nil && !filetree.SameKind(c.Before, c.After) {
		found = append(found, rules.Judge(c.Path, protect.Edit{Removed: true, Ignored: c.Before.Ignored && sel.Ignored(c), Dir: c.Before.IsDir(), Link: c.Before.IsLink()}))
	}
	if c.After != nil {
		found = append(found, rules.Judge(c.Path, protect.Edit{New: c.Before == nil, Dir: c.After.IsDir(), Link: c.After.IsLink()}))
	}
	for dir := c.Path; dir != filetree.Top; {
		dir = path.Dir(dir)
		if above := sel.base.Tree.Find(dir); above != nil && above.Opaque {
			found = append(found, &protect.Objection{Path: c.Path, Reason: "its directory is hidden or unreadable", Final: true})
		}
	}
	if c.After != nil && sel.InBareRepository(c.Path) && (!c.After.IsDir() || sel.bare[path.Dir(c.Path)]) {
		found = append(found, protect.Executed(c.Path))
	}
	if c.Before != nil && c.Before.Opaque {
		found = append(found, &protect.Objection{Path: c.Path, Reason: "it is hidden or unreadable", Final: true})
	}
	if c.Before.IsDir() && !c.After.IsDir() && slices.ContainsFunc(sel.gitPlaces, func(git string) bool { return filetree.Within(c.Path, git) }) {
		found = append(found, &protect.Objection{Path: c.Path, Reason: protect.HoldsRepository, Final: true})
	}
	if name := path.Base(c.Path); sel.Git != nil && (name == ".git" || name == "alternates") && c.After.IsFile() && c.After.Size < 1<<16 {
		if data, _ := sel.After(c.After); sel.Git.PointsInside(string(data)) {
			found = append(found, &protect.Objection{Path: c.Path, Reason: "it leads to Git data that only the stage has", Final: true})
		}
	}
	return protect.Gravest(found...)
}

// MayBeCheckout reports whether Git could have made the change by checking out a commit.
func (sel *Selection) MayBeCheckout(c filetree.Change) bool {
	switch {
	case InGit(c.Path) || c.After.IsDir() || sel.Ignored(c) || sel.InBareRepository(c.Path):
		return false
	case c.Before != nil && (sel.Git == nil || !sel.Git.Tracked(sel.Workspace+"/"+c.Path)):
		return false
	case c.After.IsFile() && c.Before.IsFile() && c.After.Sum == c.Before.Sum:
		return (c.After.Perm()^c.Before.Perm())&0o100 != 0 && c.After.Perm()&0o002 == 0
	}
	return !c.After.IsFile() || c.After.Perm()&0o002 == 0
}

// InBareRepository reports whether the path is in a directory that Git would take for a repository, and obey.
func (sel *Selection) InBareRepository(name string) bool {
	if sel.bare == nil {
		sel.bare = map[string]bool{}
		for _, e := range sel.after {
			if dir := path.Dir(e.Path); strings.HasSuffix(e.Path, "HEAD") && sel.isRepository(dir) && (dir != ".git" || !sel.NewRepository()) {
				sel.bare[dir] = true
			}
		}
	}
	for name != filetree.Top && len(sel.bare) > 0 {
		if name = path.Dir(name); sel.bare[name] {
			return true
		}
	}
	return false
}

func (sel *Selection) isRepository(dir string) bool {
	has := func(name string) bool { return sel.after.Find(filetree.Join(dir, name)) != nil }
	return has("HEAD") && (has("commondir") || has("objects") && has("refs"))
}
