package protect

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"cordon/internal/linkpath"
)

const maxGlobs = 2000 // in one cover, with those that links add

// cover is a set of absolute paths, each with all that lies below it.
type cover struct {
	places map[string]bool
	above  map[string]bool // the directories on the way to places
	globs  []glob
}

// glob is a pattern that counts from the directory dir.
type glob struct{ dir, pattern string }

func (p *Plan) cover(places, patterns []string) cover {
	c := cover{places: map[string]bool{}, above: map[string]bool{}}
	for _, place := range places {
		c.add(place, "")
	}
	for _, pattern := range patterns {
		for _, anchor := range p.anchors {
			c.add(anchor, pattern)
		}
	}
	return c
}

// add reports whether the pattern is new. An empty one means dir itself.
func (c *cover) add(dir, pattern string) bool {
	if g := (glob{dir, pattern}); isGlob(pattern) {
		if slices.Contains(c.globs, g) {
			return false
		}
		c.globs = append(c.globs, g)
		return true
	}
	place := path.Join(dir, pattern)
	known := c.places[place]
	c.places[place] = true
	for above := path.Dir(place); !c.above[above]; above = path.Dir(above) {
		c.above[above] = true
	}
	return !known
}

func (c *cover) covers(place string) bool {
	for at := place; len(c.places) > 0 && at != ""; at = at[:strings.LastIndexByte(at, '/')] {
		if c.places[at] {
			return true
		}
	}
	return slices.ContainsFunc(c.globs, func(g glob) bool {
		name, below := g.below(place)
		return below && (doublestar.MatchUnvalidated(g.pattern, name) || doublestar.MatchUnvalidated(g.pattern+"/**", name))
	})
}

func (g glob) below(place string) (string, bool) {
	if len(place) <= len(g.dir) || !linkpath.Within(g.dir, place) {
		return "", false
	}
	return place[len(g.dir)+1:], true
}

// rests returns what is left of each pattern whose start matches the place.
func (c *cover) rests(place string) (rests []string) {
	if c.above[place] {
		for covered := range c.places {
			if rest, ok := strings.CutPrefix(covered, place+"/"); ok {
				rests = append(rests, escapeGlob.Replace(rest))
			}
		}
	}
	for _, g := range c.globs {
		name, below := g.below(place)
		for i, char := range g.pattern {
			// A leading ** matches whatever a link leads to anyway.
			start := g.pattern[:i]
			if !below || char != '/' || start == "**" {
				continue
			}
			if matched, _ := doublestar.Match(start, name); matched && strings.HasSuffix(start, "**") {
				rests = append(rests, "**"+g.pattern[i:])
			} else if matched {
				rests = append(rests, g.pattern[i+1:])
			}
		}
	}
	return rests
}

var escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`)

// leadsThrough reports whether a link at the place would decide where a covered path is.
func (c *cover) leadsThrough(place string) bool { return len(c.rests(place)) > 0 }

// follow adds what each covered path means once the links below root are resolved.
func (c *cover) follow(root string, links []Link) error {
	const rounds = 40 // the kernel follows no more links in one path
	for round, grown := 0, true; grown && round < rounds; round++ {
		grown = false
		for _, link := range links {
			rests := c.rests(link.Path)
			if c.covers(link.Path) {
				rests = []string{""}
			}
			if len(rests) == 0 {
				continue
			}
			written := link.Target
			if !path.IsAbs(written) {
				written = path.Dir(link.Path) + "/" + written
			}
			target, between, err := linkpath.ResolveFrom(root, written)
			for _, other := range between {
				grown = other != link.Path && linkpath.Within(root, other) && c.add(other, "") || grown
			}
			for _, rest := range rests {
				if err == nil && linkpath.Within(root, target) && (target != root || rest != "") {
					grown = c.add(target, rest) || grown
				}
			}
			if len(c.globs) > maxGlobs {
				return fmt.Errorf("path rules lead through more than %d links; name fewer paths", maxGlobs)
			}
		}
	}
	return nil
}
