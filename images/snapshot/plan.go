package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/linkpath"
)

// The layers that are not named for a toolchain.
const (
	baseLayer     = "base"
	programsLayer = "programs"
	lastLayer     = "~index" // sorts last, and depends on all the others
)

// plan is everything that an image will hold, worked out before a byte is copied.
type plan struct {
	*host
	*loader
	ctx       context.Context
	automatic bool
	recipe    Recipe // with absolute paths, for a later extension
	env       []string

	groups map[string]*group
	bins   []location      // programs whose directories belong on PATH
	once   map[string]bool // toolchains already planned
}

func newPlan(ctx context.Context, store string, o Options) (*plan, error) {
	h := newHost(o.Workspace, o.Dir, store, o.Env)
	p := &plan{
		host: h, loader: newLoader(h), ctx: ctx, automatic: o.Automatic, recipe: Recipe{Virtualenv: o.Virtualenv},
		groups: map[string]*group{}, once: map[string]bool{},
	}
	if err := p.group(baseLayer).base(); err != nil {
		return nil, err
	}
	for _, arg := range o.Programs {
		p.recipe.Programs = append(p.recipe.Programs, p.absolute(arg))
	}
	slices.Sort(p.recipe.Programs)
	p.recipe.Programs = slices.Compact(p.recipe.Programs)
	for _, arg := range p.recipe.Programs {
		if err := p.named(arg); err != nil {
			return nil, fmt.Errorf("cannot snapshot %q: %w", arg, err)
		}
	}
	if o.Virtualenv || p.once["python"] {
		for _, v := range p.virtualenvs() {
			p.virtualenv(v)
		}
	}
	p.finish()
	return p, ctx.Err()
}

func (p *plan) group(name string) *group {
	if p.groups[name] == nil {
		p.groups[name] = newGroup(p)
	}
	return p.groups[name]
}

// first reports whether this is the first call with key.
func (p *plan) first(key string) bool {
	done := p.once[key]
	p.once[key] = true
	return !done
}

// absolute turns an argument that is a path into one that means the same from anywhere.
func (p *plan) absolute(arg string) string {
	if arg == "" || filepath.IsAbs(arg) {
		return arg
	}
	path := filepath.Join(cmp.Or(p.cwd, canonical(".")), arg)
	if strings.Contains(arg, "/") {
		return path
	}
	if _, err := p.locate(arg); errors.Is(err, errMissing) && !p.automatic && isDir(path) {
		return path
	}
	return arg
}

// named plans one item of the recipe.
func (p *plan) named(arg string) error {
	g := p.group(programsLayer)
	if !filepath.IsAbs(arg) {
		at, err := p.locate(arg)
		if err != nil {
			return err
		}
		return g.withCompanions(at)
	}
	actual, links, err := p.reach(arg)
	if err != nil && !errors.Is(err, errWorkspace) {
		return err
	}
	if _, err := os.Stat(actual); errors.Is(err, fs.ErrNotExist) {
		return errors.New("it does not exist; check the path")
	}
	switch {
	case err == nil && !isDir(actual):
		at, err := p.unshim(location{path: arg, rank: offPath})
		if err != nil {
			return err
		}
		return g.withCompanions(at)
	case err != nil && !p.inWorkspace(actual):
		if v, ok := p.interpreterBehind(arg); ok {
			p.virtualenv(v)
			return nil
		}
		return fmt.Errorf("%w; if you trust it, name %q itself", err, actual)
	case isDir(actual):
		return p.directory(actual, links)
	}
	if err := g.keep(actual, links); err != nil {
		return err
	}
	p.expose(location{path: actual, rank: offPath})
	return g.needs(actual)
}

// directory plans a tree that the user named.
func (p *plan) directory(actual string, links []string) error {
	switch {
	case linkpath.Within(actual, p.home) || actual == "/":
		return errors.New("it is or holds your home directory; name a program, or the directory of one tool")
	case linkpath.Within(actual, p.store):
		return errors.New("it holds Cordon's image store; name a program, or the directory of one tool")
	case slices.Contains([]string{"/etc", "/var", "/run", p.home + "/.local", p.home + "/.local/share"}, actual),
		linkpath.Within(p.home+"/.config", actual), withinAny(actual, p.home+"/.local/share/keyrings", "/run/user"):
		return errors.New("it holds private configuration; name a program, or the directory of one tool")
	case p.automatic && p.inWorkspace(actual):
		return nil
	}
	if _, err := os.ReadDir(actual); err != nil {
		return err
	}
	g := p.group("directory " + actual)
	g.keepLinks(links)
	(&walk{group: g, top: actual, named: true}).dir(actual)
	for _, dir := range []string{actual + "/bin", actual} {
		if slices.ContainsFunc(glob(dir, "*"), isExecutable) {
			p.expose(location{path: filepath.Join(dir, "*"), rank: offPath})
			break
		}
	}
	return nil
}

// expose puts a program's directory on the image's PATH.
func (p *plan) expose(at location) {
	if at.rank != unlisted {
		p.bins = append(p.bins, at)
	}
}

// finish derives what depends on the whole image, and takes what the base has out of the other layers.
func (p *plan) finish() {
	contents := map[string][]string{}
	for _, g := range p.groups {
		for path := range g.entries {
			dir := filepath.Dir(path)
			contents[dir] = append(contents[dir], filepath.Base(path))
		}
	}
	last := p.group(lastLayer)
	p.env = []string{"PATH=" + strings.Join(last.searchPath(contents), ":")}
	last.libraryCache(contents)

	base := p.groups[baseLayer]
	for name, g := range p.groups {
		if g != base {
			maps.DeleteFunc(g.entries, func(path string, e entry) bool {
				have, ok := base.entries[path]
				return ok && have.data == nil && e.data == nil
			})
		}
		if len(g.entries) == 0 {
			delete(p.groups, name)
		}
	}
}

// searchPath is the host's PATH in the host's order, with real installations
// in place of shims, and without the directories that the image lacks.
func (g *group) searchPath(contents map[string][]string) []string {
	bins := slices.Clone(g.bins)
	for i, dir := range g.path {
		bins = append(bins, location{path: filepath.Join(dir, "*"), rank: rankOf(i)})
	}
	slices.SortFunc(bins, func(a, b location) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), strings.Compare(a.path, b.path))
	})
	var dirs []string
	seen := map[string]bool{}
	for _, at := range bins {
		dir := filepath.Dir(at.path)
		actual, links, err := g.reach(dir)
		if err != nil && (!errors.Is(err, errWorkspace) || !g.inWorkspace(actual)) ||
			seen[actual] || len(contents[actual]) == 0 || strings.Contains(dir, ":") {
			continue
		}
		seen[actual] = true
		g.keepLinks(links)
		dirs = append(dirs, dir)
	}
	return dirs
}
