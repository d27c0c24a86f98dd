package protect

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"cordon/internal/gitconfig"
	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
	"cordon/sandbox"
)

const maxMatches = 2000 // each is a mount

func isGlob(pattern string) bool { return strings.ContainsAny(pattern, `*?[{\`) }

// anchors lists where path rules start. With the work trees around the workspace among them,
// neither --workspace nor a repository that a step planted in a subdirectory escapes a rule.
func anchors(root string) []string {
	dirs := []string{root}
	for dir := filepath.Dir(root); dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir + "/.git"); err == nil {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// expand returns the existing matches of a glob, or a literal path whether it exists or not.
// With an error it still returns those that it could see.
func (p *Plan) expand(pattern string) (names []string, err error) {
	for _, anchor := range p.anchors {
		matches := []string{pattern}
		if isGlob(pattern) {
			var globErr error
			if matches, globErr = doublestar.Glob(os.DirFS(anchor), pattern, doublestar.WithFailOnIOErrors()); globErr != nil {
				err = fmt.Errorf("match the path rule %q: %w; make that directory readable", pattern, globErr)
				matches, _ = doublestar.Glob(os.DirFS(anchor), pattern)
			}
		}
		for _, match := range matches {
			if path := filepath.Join(anchor, match); linkpath.Within(path, p.root) {
				return nil, fmt.Errorf("the path rule %q covers all of it; run the step from %s", pattern, anchor)
			} else if linkpath.Within(p.root, path) {
				names = append(names, p.relative(path))
			}
		}
	}
	return names, err
}

func (p *Plan) expandAll(patterns []string) (all []string, err error) {
	for _, pattern := range patterns {
		if p.shallow && strings.Contains(pattern, "**") {
			continue
		}
		matches, err := p.expand(pattern)
		if err != nil {
			return nil, err
		}
		if all = append(all, matches...); len(all) > maxMatches {
			return nil, fmt.Errorf("path rules match more than %d paths with %q; name their directory instead", maxMatches, pattern)
		}
	}
	return all, nil
}

func (p *Plan) protectRuled() error {
	if p.ReadOnly {
		return nil
	}
	return p.sealRuled()
}

func (p *Plan) sealRuled() error {
	names, err := p.expandAll(p.Policy.Paths.ReadOnly)
	for _, name := range names {
		p.matched[name] = true
		if err := p.sealAll(p.root+"/"+name, sandbox.AnyFile, &p.Ruled); err != nil {
			return err
		}
	}
	return err
}

// Areas returns the guard's areas, and whatever has come to match a read-only glob since the plan was made.
func (p *Plan) Areas() ([]sandbox.Area, error) {
	areas := slices.Clone(p.Guard.Areas)
	var errs []error
	for _, pattern := range p.Policy.Paths.ReadOnly {
		if p.ReadOnly || !isGlob(pattern) {
			continue
		}
		matches, err := p.expand(pattern)
		errs = append(errs, err)
		for _, name := range matches {
			if !p.matched[name] && !p.sealed(p.root+"/"+name, true) {
				areas = append(areas, sandbox.Area{Path: name})
			}
		}
	}
	return areas, errors.Join(errs...)
}

func (p *Plan) hideSecrets() error {
	names, err := p.secretNames()
	if err != nil {
		return err
	}
	tracked := p.Git.Tracked(names)
	names = slices.DeleteFunc(names, func(name string) bool {
		info, err := os.Stat(p.root + "/" + name)
		return tracked[name] || err == nil && info.IsDir() // a virtualenv is often called .env
	})
	ruled, err := p.expandAll(p.Policy.Paths.Hidden)
	if err != nil {
		return err
	}
	for _, path := range p.Git.Included {
		if data, err := rootfile.ReadPath(path, gitconfig.MaxSize); err == nil && p.inside(path) && gitconfig.ShowsCredentials(data) {
			names = append(names, p.relative(path))
		}
	}
	for _, name := range append(names, ruled...) {
		if err := p.hide(p.root + "/" + name); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) hide(path string) error {
	resolved, _, err := linkpath.Resolve(path)
	if err != nil {
		return err
	}
	places, err := p.follow(path)
	for _, place := range places {
		info, err := os.Lstat(place)
		switch {
		case rootfile.Absent(err) || slices.Contains(p.Hidden, place):
			continue
		case err != nil:
			return err
		case info.Mode()&fs.ModeSymlink != 0 && !p.MountsOnLinks: // a target outside the workspace is not in the box
			if err := p.watchLink(place); err != nil {
				return err
			}
			continue
		case info.Mode()&fs.ModeSymlink != 0 && (place != path || p.inside(resolved)):
			p.put(sandbox.Mount{Kind: sandbox.Pin, Target: place, ReadOnly: true}) // its target is what gets hidden
			continue
		case info.IsDir():
			p.put(sandbox.Mount{Kind: sandbox.EmptyDir, Target: place, ReadOnly: true})
		default:
			p.put(sandbox.Mount{Kind: sandbox.Content, Target: place, ReadOnly: true})
		}
		p.Hidden = append(p.Hidden, place)
	}
	return err
}
