package doccapture

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"cordon/internal/fileview"
)

const (
	maxEntries = 100 // of a directory that are looked at
	maxHomes   = 100
	maxNesting = 3 // below a directory of pages
)

// scope is what the worker may read, and where pages may be. The host decides it before the first request.
type scope struct {
	seeds   []string // eligible files that were named or used, sources first
	trees   []string // readable at any depth
	top     bool     // so are the files at the top of the workspace
	readmes []string
	homes   []string // directories that take new pages
	dirs    []string // docs.dirs
}

func (s *scope) lists(dir string) bool {
	return dir == "." && s.top || slices.ContainsFunc(s.trees, func(tree string) bool { return within(tree, dir) })
}

func (s *scope) reads(name string) bool {
	return s.lists(path.Dir(name)) || slices.Contains(s.readmes, name)
}

// isPage reports whether a file is one that may be edited.
func (s *scope) isPage(name string) bool {
	return isReadme(name) || isMarkdown(name) &&
		(strings.Contains("/"+name, "/docs/") || slices.ContainsFunc(s.dirs, func(dir string) bool { return within(dir, name) }))
}

func add(list *[]string, item string) {
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}

// survey finds the scope. A named path must be eligible, while a used one that is not is passed over.
func (r reader) survey(ctx context.Context, named, used, dirs []string) (*scope, error) {
	s, places := &scope{dirs: dirs}, []string{}
	for i, name := range slices.Concat(named, used) {
		seen := 0
		err := r.walk(ctx, name, func(e *fileview.Entry) (bool, error) {
			if e.IsDir() && e.Path == name {
				add(&s.trees, name)
				add(&places, name)
				return true, nil
			} else if seen++; e.IsDir() || seen > maxEntries {
				return false, nil
			}
			_, err := r.text(e)
			if err == nil {
				s.seed(e.Path)
				add(&places, path.Dir(e.Path))
			} else if e.Path != name {
				err = nil
			}
			return false, err
		})
		if err == nil && seen == 0 { // silence would say that all is documented
			err = errors.New("it holds no source code or Markdown that may be read")
		}
		if err != nil && i < len(named) {
			return nil, codeExcluded.Errorf("%s cannot be used: %w; name source files, Markdown files or their directories", name, err)
		}
	}
	slices.SortStableFunc(s.seeds, func(a, b string) int { return rank(a) - rank(b) })
	if len(places) == 0 {
		return nil, ctx.Err()
	}
	var above []string
	for _, dir := range places {
		for add(&above, dir); dir != "."; add(&above, dir) {
			dir = path.Dir(dir)
		}
	}
	for _, dir := range slices.Concat([]string{"docs"}, dirs) {
		r.discover(ctx, s, dir)
	}
	for _, dir := range above {
		if _, err := r.load(ctx, path.Join(dir, "README.md")); err == nil {
			add(&s.readmes, path.Join(dir, "README.md"))
		}
		r.discover(ctx, s, path.Join(dir, "docs"))
	}
	return s, ctx.Err()
}

func rank(name string) int {
	if isMarkdown(name) {
		return 1
	}
	return 0
}

// seed opens a file's directory too, unless it is a README or lies at the top.
func (s *scope) seed(name string) {
	switch add(&s.seeds, name); {
	case isReadme(name):
		add(&s.readmes, name)
	case path.Dir(name) == ".":
		s.top = true
	default:
		add(&s.trees, path.Dir(name))
	}
}

// discover adds a directory of pages, and those in it. Of the missing ones, only docs at the top may be made.
func (r reader) discover(ctx context.Context, s *scope, root string) {
	err := r.walk(ctx, root, func(e *fileview.Entry) (bool, error) {
		if !e.IsDir() || len(s.homes) == maxHomes {
			return false, nil
		}
		add(&s.trees, root)
		add(&s.homes, e.Path)
		return strings.Count(e.Path[len(root):], "/") < maxNesting, nil
	})
	if root == "docs" && errors.Is(err, fs.ErrNotExist) {
		add(&s.trees, root)
		add(&s.homes, root)
	}
}
