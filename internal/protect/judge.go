package protect

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"cordon/internal/hold"
	"cordon/internal/linkpath"
	"cordon/policy"
)

// Rules judge single paths, at any depth. A stage, which sees every change, uses them in place of a Plan's mounts.
// The paths that its methods take are from the top of the workspace.
type Rules struct {
	plan                                          *Plan
	hidden, readOnly, noWrite, noDelete, executed cover
	names                                         map[string]bool // that are executed wherever they are
	gitPlaces                                     []string
	fold                                          func(string) string // nil where case matters
}

// NewRules needs the Policy, Git, Own and CacheDir of o.
func NewRules(o Options) (*Rules, error) {
	o.ReadOnly, o.MountsOnLinks, o.shallow = true, true, true
	p, err := New(o)
	if err != nil {
		return nil, err
	}
	paths := o.Policy.Paths
	r := &Rules{
		plan: p, hidden: p.cover(p.Hidden, paths.Hidden), readOnly: p.cover(nil, paths.ReadOnly),
		noWrite: p.cover(nil, paths.NoWrite), noDelete: p.cover(nil, paths.NoDelete), names: map[string]bool{".git": true},
		gitPlaces: slices.Clone(o.Git.DotGits),
	}
	for _, repo := range o.Git.Repos {
		r.gitPlaces = append(r.gitPlaces, repo.Common)
	}
	r.executed = p.cover(p.Executed, nil)
	for _, name := range policy.ProtectedPaths() { // a name by itself comes before its uses in a directory
		if base := path.Base(name); base == name {
			r.names[name] = true
		} else if !r.names[base] {
			r.executed.add(p.root, "**/"+name)
		}
	}
	if r.hidden.covers(p.root) {
		return nil, fmt.Errorf("paths.hidden covers all of %s; run the step from the work tree around it", p.root)
	}
	return r, nil
}

// FollowLinks extends the rules to where the links lead, and reports whether more is hidden now.
func (r *Rules) FollowLinks(links []Link) (hidesMore bool, err error) {
	hidden := len(r.hidden.places) + len(r.hidden.globs)
	absolute := make([]Link, len(links))
	for i, link := range links {
		if absolute[i] = (Link{r.plan.root + "/" + link.Path, link.Target}); r.executedName(link.Path) >= 0 {
			r.executed.add(absolute[i].Path, "")
		}
	}
	for _, c := range []*cover{&r.hidden, &r.readOnly, &r.noWrite, &r.noDelete, &r.executed} {
		if err := c.follow(r.plan.root, absolute); err != nil {
			return false, err
		}
	}
	return len(r.hidden.places)+len(r.hidden.globs) > hidden, nil
}

// Hides reports whether the path must read as empty.
func (r *Rules) Hides(name string) bool { return r.hidden.covers(r.spelled(r.plan.root + "/" + name)) }

// executedName returns how far below an executed name the path is, or -1. Some file systems ignore case.
func (r *Rules) executedName(name string) int {
	for below := strings.Count(name, "/"); below >= 0; below-- {
		var part string
		if part, name, _ = strings.Cut(name, "/"); r.names[strings.ToLower(r.spelled(part))] {
			return below
		}
	}
	return -1
}

// Edit is what happens to one entry. Replacing it by another type of entry is two.
type Edit struct {
	Removed   bool
	New       bool // nothing was there
	Ignored   bool // by Git, as the files of an installed package are
	Dir, Link bool
	Submodule bool // the commit that a repository records for one
}

// Objection says why a change cannot simply be applied.
type Objection struct {
	Path   string `json:"path"`
	Reason string `json:"reason"`
	Final  bool   `json:"final"` // otherwise the user's word lifts it
}

// HoldsRepository is the reason against a change to where a known repository is.
const HoldsRepository = "only Git outside Cordon may make, move or remove this repository"

// Gravest returns the first final objection, or else the first that is not nil.
func Gravest(objections ...*Objection) (gravest *Objection) {
	for _, o := range objections {
		if o != nil && (gravest == nil || o.Final && !gravest.Final) {
			gravest = o
		}
	}
	return gravest
}

// NestedGit returns the outermost .git that is or holds the path, below the top of the workspace, or "".
func NestedGit(name string) string {
	if dir, _, found := strings.Cut(name+"/", "/.git/"); found {
		return dir + "/.git"
	}
	return ""
}

// Gather appends an objection to a list in the order of a walk, with one for all of a nested repository.
func Gather(list []Objection, o Objection) []Objection {
	if git := NestedGit(o.Path); git != "" && o == *Executed(o.Path) {
		o = Objection{git, "Git would obey this repository's hooks and settings", false}
	}
	if len(list) > 0 && list[len(list)-1] == o {
		return list
	}
	return append(list, o)
}

// Executed is the objection to a path that the user's tools would execute.
func Executed(name string) *Objection {
	return &Objection{name, "your tools would execute it", false}
}

// Judge returns nil if the edit may be applied.
func (r *Rules) Judge(name string, e Edit) *Objection {
	place := r.spelled(path.Join(r.plan.root, name))
	hits := func(c *cover) bool { return c.covers(place) || e.Link && c.leadsThrough(place) }
	final := func(reason string) *Objection { return &Objection{name, reason, true} }
	switch {
	case hits(&r.hidden):
		return final("it is hidden")
	case hits(&r.readOnly):
		return final("paths.read_only covers it")
	case !e.Removed && hits(&r.noWrite):
		return final("paths.no_write covers it")
	case e.Removed && hits(&r.noDelete):
		return final("paths.no_delete covers it")
	case slices.ContainsFunc(r.gitPlaces, func(git string) bool {
		return linkpath.Within(git, place) || !e.Dir && !e.Submodule && linkpath.Within(place, git)
	}):
		return final(HoldsRepository)
	case e.Dir:
		return nil
	}
	switch below := r.executedName(name); {
	case below == 1 && e.New && !e.Link && hold.Inert(name) && !r.hooks(place):
		return nil
	case below >= 0 && (!e.Removed || !e.Ignored) || hits(&r.executed):
		return Executed(name)
	}
	return nil
}

// hooks reports whether Git would read the file, whatever its name.
func (r *Rules) hooks(place string) bool {
	return slices.ContainsFunc(r.plan.Git.Executed, func(dir string) bool { return linkpath.Within(path.Clean(dir), place) })
}
