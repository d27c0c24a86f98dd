// Package protect plans the mounts that keep a step from the workspace's secrets and from
// the files that the host executes. It walks no tree: it protects named paths.
package protect

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/gitconfig"
	"cordon/internal/gitrepo"
	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
	"cordon/policy"
	"cordon/sandbox"
)

// Options describe one step.
type Options struct {
	Policy   *policy.Policy
	Git      *gitrepo.Layout // its Root is the workspace
	Own      []string        // Cordon's programs and configuration, which may lie in the workspace
	CacheDir string          // for the listing of a large directory
	ReadOnly bool            // the whole workspace is mounted read-only
	// MountsOnLinks is as the engine offers. Without it a protected link is an area, and is put back if it changes.
	MountsOnLinks bool
	// PrivateGit means that the caller mounts Git directories of its own over the real ones.
	PrivateGit bool
	// Tracked, if set, reports whether Git tracks a path or something below it.
	// Such protected files stay writable, so that Git can check them out, and become areas.
	Tracked func(path string) bool

	shallow bool // leave the patterns with ** to the caller
}

// Plan is how one step is kept from what it must not read or write. Its paths are absolute.
type Plan struct {
	Guard      sandbox.Guard
	Hidden     []string // they read as empty
	Ruled      []string // a path rule makes them read-only
	Executed   []string // the host executes them
	LooseLinks []Link   // protected, but held by no mount

	Options
	root    string
	mounts  map[string]sandbox.Mount
	anchors []string        // the workspace, and each work tree around it
	covered []string        // Git directories that the caller replaces
	matched map[string]bool // what the read-only globs matched at the start
}

// Link is a symbolic link as the plan found it.
type Link struct{ Path, Target string }

// New makes the plan.
func New(o Options) (*Plan, error) {
	p := &Plan{Options: o, root: o.Git.Root, mounts: map[string]sandbox.Mount{}, matched: map[string]bool{}}
	p.Guard.Root, p.anchors = p.root, anchors(p.root)
	for _, part := range []func() error{p.hideSecrets, p.protectGit, p.protectRuled, p.protectExecuted} {
		if err := part(); err != nil {
			return nil, fmt.Errorf("protect the workspace: %w", err)
		}
	}
	// What changes below a read-only mount is the host's doing.
	p.Guard.Areas = slices.DeleteFunc(p.Guard.Areas, func(a sandbox.Area) bool { return p.ReadOnly || p.sealed(p.root+"/"+a.Path, true) })
	for i, area := range p.Guard.Areas {
		for target, m := range p.mounts {
			if m.ReadOnly && linkpath.Within(p.root+"/"+area.Path, target) {
				p.Guard.Areas[i].Mounted = append(p.Guard.Areas[i].Mounted, p.relative(target))
			}
		}
	}
	return p, nil
}

// Mounts returns the plan's mounts and extra ones, with each parent before its children.
func (p *Plan) Mounts(extra ...sandbox.Mount) []sandbox.Mount {
	var all []sandbox.Mount
	for _, target := range slices.Sorted(maps.Keys(p.mounts)) {
		m := p.mounts[target]
		replaced := slices.ContainsFunc(extra, func(e sandbox.Mount) bool { return e.Target == target })
		if !replaced && !p.under(target, func(above sandbox.Mount) bool { return above.Kind == sandbox.EmptyDir }) &&
			(m.Kind != sandbox.Pin || !p.ReadOnly && !p.sealed(target, false)) {
			all = append(all, m)
		}
	}
	all = append(all, extra...)
	slices.SortStableFunc(all, func(a, b sandbox.Mount) int { return strings.Compare(a.Target, b.Target) })
	return all
}

func (p *Plan) relative(path string) string { return path[len(p.root)+1:] }

func (p *Plan) inside(path string) bool {
	return path != p.root && linkpath.Within(p.root, path) &&
		!slices.ContainsFunc(p.covered, func(dir string) bool { return linkpath.Within(dir, path) })
}

func (p *Plan) under(path string, test func(sandbox.Mount) bool) bool {
	for dir := filepath.Dir(path); dir != "/"; dir = filepath.Dir(dir) {
		if m, ok := p.mounts[dir]; ok && test(m) {
			return true
		}
	}
	return false
}

// sealed reports whether a read-only mount lies above path or, with self, on it.
func (p *Plan) sealed(path string, self bool) bool {
	return self && p.mounts[path].ReadOnly || p.under(path, func(m sandbox.Mount) bool { return m.ReadOnly })
}

// put adds a mount in the workspace, unless a stricter one is there.
func (p *Plan) put(m sandbox.Mount) {
	if old, ok := p.mounts[m.Target]; !ok || old.Kind == sandbox.Pin {
		m.Watched = true
		p.mounts[m.Target] = m
	}
	p.pinParents(m.Target)
}

// pinParents keeps a step from renaming a directory and putting its own in its place.
func (p *Plan) pinParents(path string) {
	for dir := filepath.Dir(path); p.inside(dir); dir = filepath.Dir(dir) {
		if _, ok := p.mounts[dir]; !ok {
			p.mounts[dir] = sandbox.Mount{Kind: sandbox.Pin, Target: dir, Watched: true}
		}
	}
}

// follow returns the places in the workspace that decide what path is: each link on the way, and its end.
func (p *Plan) follow(path string) ([]string, error) {
	resolved, links, err := linkpath.ResolveFrom(p.root, path)
	if err != nil && !linkpath.Within(p.root, path) && os.IsPermission(err) {
		return nil, nil // the user's own tools cannot get there either
	}
	return slices.DeleteFunc(append(links, resolved), func(place string) bool { return !p.inside(place) }), err
}

// seal makes place read-only if it exists, and an area otherwise.
func (p *Plan) seal(place string, kind sandbox.AreaKind) error {
	info, err := os.Lstat(place)
	switch {
	case err == nil && info.Mode()&fs.ModeSymlink != 0 && !p.MountsOnLinks:
		return p.watchLink(place)
	case err == nil:
		p.put(sandbox.Mount{Kind: sandbox.Pin, Target: place, ReadOnly: true})
	case rootfile.Absent(err):
		p.watch(sandbox.Area{Path: p.relative(place), Kind: kind})
	default:
		return err
	}
	return nil
}

func (p *Plan) watchLink(place string) error {
	target, err := os.Readlink(place)
	if name := p.relative(place); err == nil {
		p.watch(sandbox.Area{Path: name, Kind: sandbox.Whole, Files: map[string]sandbox.File{name: {Mode: fs.ModeSymlink, Data: []byte(target)}}})
		p.pinParents(place)
		p.LooseLinks = append(p.LooseLinks, Link{place, target})
	}
	return err
}

// watch adds an area. Of two that overlap the outer one stays, and then every file in it matters.
func (p *Plan) watch(area sandbox.Area) {
	kept := p.Guard.Areas[:0]
	for _, other := range p.Guard.Areas {
		if !linkpath.Within(area.Path, other.Path) && !linkpath.Within(other.Path, area.Path) {
			kept = append(kept, other)
			continue
		}
		if linkpath.Within(other.Path, area.Path) {
			area, other = other, area
		}
		if area.Files == nil {
			area.Files = map[string]sandbox.File{}
		}
		maps.Copy(area.Files, other.Files)
		if area.Kind == sandbox.ToolFile && other.Kind != sandbox.ToolFile {
			area.Kind = sandbox.AnyFile
		}
	}
	p.Guard.Areas = append(kept, area)
}

func (p *Plan) protectGit() error {
	for _, repo := range p.Git.Repos {
		switch {
		case p.PrivateGit:
			p.covered = append(p.covered, repo.Common)
			p.pinParents(repo.Common)
		case p.inside(repo.Common):
			p.put(sandbox.Mount{Kind: sandbox.Pin, Target: repo.Common, ReadOnly: true})
		case !p.sealed(repo.Common, true):
			p.mounts[repo.Common] = sandbox.Mount{Kind: sandbox.Bind, Source: repo.Common, Target: repo.Common, ReadOnly: true}
		}
	}
	for _, dotGit := range p.Git.DotGits {
		if err := p.sealAll(dotGit, sandbox.Whole, nil); err != nil {
			return err
		}
	}
	if !p.PrivateGit {
		for _, name := range p.Git.Configs {
			p.maskConfig(name)
		}
	}
	return nil
}

// sealAll seals each place that decides what path is, and adds it to list.
func (p *Plan) sealAll(path string, kind sandbox.AreaKind, list *[]string) error {
	places, err := p.follow(path)
	for _, place := range places {
		if list != nil {
			*list = append(*list, place)
		}
		if err := p.seal(place, kind); err != nil {
			return err
		}
	}
	return err
}

// maskConfig covers only a file that holds a credential. Git replaces its configuration
// at every change, which would detach a mount and so end the step.
func (p *Plan) maskConfig(name string) {
	info, err := os.Lstat(name)
	if _, masked := p.mounts[name]; err != nil || masked || slices.Contains(p.Guard.GitConfigs, name) {
		return
	}
	mask := sandbox.Mount{Kind: sandbox.Content, Target: name, ReadOnly: true, Watched: true}
	if info.IsDir() {
		mask.Kind = sandbox.EmptyDir
	} else if !info.Mode().IsRegular() {
		return
	} else if data, err := rootfile.ReadPath(name, gitconfig.MaxSize); err == nil && !gitconfig.ShowsCredentials(data) {
		p.Guard.GitConfigs = append(p.Guard.GitConfigs, name)
		return
	} else if entries, err := gitconfig.Parse(data); err == nil {
		mask.Data = gitconfig.Encode(gitconfig.WithoutCredentials(entries))
	}
	p.mounts[name] = mask
}
