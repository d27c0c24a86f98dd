package protect

import (
	"slices"
	"strings"

	"cordon/internal/linkpath"
)

// What follows lets Rules stand in for a step's mounts, where the host itself opens a file.

// Named extends paths.read_only to where its matches lead, as far as that takes no walk.
// It returns the places that a step's mounts would hide, and those that they would make read-only.
func (r *Rules) Named() (hidden, sealed []string, err error) {
	p := r.plan
	if err := p.sealRuled(); err != nil {
		return nil, nil, err
	}
	for _, place := range p.Ruled {
		r.readOnly.add(place, "")
	}
	below := func(places ...[]string) (names []string) {
		for _, place := range slices.Concat(places...) {
			if p.inside(place) {
				names = append(names, p.relative(place))
			}
		}
		return names
	}
	return below(p.Hidden, p.Git.Configs, r.gitPlaces), below(p.Ruled, p.Executed), nil
}

// Secret reports whether a file of this name would be hidden, even if it was not there when the rules were made.
func (r *Rules) Secret(name string) bool {
	return !strings.Contains(name, "/") && r.plan.Policy.SecretFile(name) && !r.plan.Git.Tracked([]string{name})[name]
}

// InGit reports whether the path is, or lies in, a Git directory or a pointer to one.
func (r *Rules) InGit(name string) bool {
	place := r.spelled(r.plan.root + "/" + name)
	return strings.Contains(strings.ToLower(r.spelled("/"+name+"/")), "/.git/") ||
		slices.ContainsFunc(r.gitPlaces, func(git string) bool { return linkpath.Within(git, place) })
}

// Fold makes the rules take all names for one that fold does. It comes after Named and FollowLinks.
func (r *Rules) Fold(fold func(string) string) {
	r.fold = fold
	for _, c := range []*cover{&r.hidden, &r.readOnly, &r.noWrite, &r.noDelete, &r.executed} {
		folded := r.plan.cover(nil, nil)
		for place := range c.places {
			folded.add(fold(place), "")
		}
		for _, g := range c.globs {
			folded.add(fold(g.dir), fold(g.pattern))
		}
		*c = folded
	}
	for i, place := range r.gitPlaces {
		r.gitPlaces[i] = fold(place)
	}
}

func (r *Rules) spelled(name string) string {
	if r.fold == nil {
		return name
	}
	return r.fold(name)
}
