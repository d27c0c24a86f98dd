package skills

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"cordon/internal/filetree"
	"cordon/internal/reason"
	"cordon/runner"
)

const (
	maxDepth          = 3 // directories from a catalog down to a package
	maxCatalogEntries = 100_000
)

// Offer is a package in a Catalog. If its SKILL.md is unusable it has a Problem, and its directory's name.
type Offer struct {
	Header
	Dir     string
	Problem error
}

// Catalog is a directory of packages. A model can load none of them until it is installed.
type Catalog struct {
	Dir    string // "" outside a workspace, if none is named
	Offers []Offer

	runner *runner.Runner
	root   string // of the workspace
}

// OpenCatalog lists the packages in the absolute directory dir, or else in policy's, or else in the workspace's skills/, which need not exist.
func OpenCatalog(ctx context.Context, r *runner.Runner, s *runner.Setting, dir string) (*Catalog, error) {
	root, usual := s.Workspace.Root, s.Policy.Skills.Catalog
	if usual == "" && root != "" {
		usual = filepath.Join(root, "skills")
	}
	if by := s.Policy.Skills.FixedBy; by != "" && dir != "" && (usual == "" || !filetree.Within(filepath.Clean(usual), dir)) {
		return nil, runner.Refuse(BadCatalog.Errorf("%s allows only the catalog %s; leave out --catalog", by, cmp.Or(usual, "in a workspace's skills/")))
	}
	c := &Catalog{Dir: cmp.Or(dir, usual), runner: r, root: root}
	if dir == "" && s.Policy.Skills.Catalog == "" {
		if info, err := os.Lstat(c.Dir); errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() {
			return c, nil
		}
	}
	err := c.find(ctx)
	if err != nil && reason.Of(err) == "" && ctx.Err() == nil {
		err = BadCatalog.Errorf("read the catalog %s: %w; name a local directory of skills with --catalog", c.Dir, err)
	}
	return c, err
}

func (c *Catalog) find(ctx context.Context) error {
	entries := 0
	err := c.walk(ctx, c.Dir, func(e entry) (bool, error) {
		if entries++; entries > maxCatalogEntries {
			return false, TooLarge.Errorf("%s has more than %d entries; name a directory that holds only skills", c.Dir, maxCatalogEntries)
		}
		name, where := path.Base(e.path), filepath.Join(c.Dir, e.path)
		offer := Offer{Dir: filepath.Dir(where)}
		switch {
		case name == Main:
			var data []byte
			if data, offer.Problem = e.content(c.Dir); offer.Problem == nil {
				offer.Header, offer.Problem = parse(File{Data: data}, where, filepath.Base(offer.Dir))
			}
		case strings.EqualFold(name, Main):
			offer.Problem = Malformed.Errorf("%s must be called %s; rename it", where, Main)
		case e.kind == link && path.Ext(name) == "":
			offer = Offer{Dir: where, Problem: UnsafeFile.Errorf("%s is a symbolic link; if it leads to a skill, name that with --catalog", where)}
		default:
			return name != ".git" && name != "node_modules" && strings.Count(e.path, "/") < maxDepth, nil
		}
		offer.Name = norm.NFC.String(filepath.Base(offer.Dir))
		c.Offers = append(c.Offers, offer)
		return false, nil
	})
	// What lies within a package is part of it, but a stray file does not make one.
	slices.SortStableFunc(c.Offers, func(a, b Offer) int { return filetree.Compare(a.Dir, b.Dir) })
	var outermost []Offer
	for _, offer := range c.Offers {
		if n := len(outermost); n == 0 || outermost[n-1].Problem != nil || !filetree.Within(outermost[n-1].Dir, offer.Dir) {
			outermost = append(outermost, offer)
		}
	}
	c.Offers = outermost
	return err
}

// walk applies a step's rules to a directory that lies in the workspace, by its name or by where it leads.
func (c *Catalog) walk(ctx context.Context, dir string, visit func(entry) (bool, error)) error {
	inside := func() bool { return c.root != "" && filetree.Within(c.root, dir) }
	if !inside() {
		var err error
		if dir, err = filepath.EvalSymlinks(dir); err != nil {
			return err
		} else if !inside() {
			return walkHost(ctx, dir, visit)
		}
	}
	files, err := c.runner.FilesToRead(ctx, "")
	if err != nil {
		return err
	}
	defer files.Close()
	return walkView(files.View)(ctx, dir, visit)
}

// Read takes in the package with that name, and returns its directory too.
func (c *Catalog) Read(ctx context.Context, name string) (*Package, string, error) {
	found := slices.DeleteFunc(slices.Clone(c.Offers), func(o Offer) bool { return o.Name != name })
	switch {
	case c.Dir == "":
		return nil, "", NotFound.Errorf("there is no catalog to find %q in; name one with --catalog, or set skills.catalog", name)
	case len(found) == 0:
		return nil, "", NotFound.Errorf("%s has no skill %.80q; see `cordon skills list`, or name another directory with --catalog", c.Dir, name)
	case len(found) > 1:
		return nil, "", Ambiguous.Errorf("%s and %s are both called %s; name one of them with --catalog", found[0].Dir, found[1].Dir, name)
	case found[0].Problem != nil:
		return nil, "", found[0].Problem
	}
	p, err := read(ctx, c.walk, found[0].Dir, name)
	return p, found[0].Dir, err
}
