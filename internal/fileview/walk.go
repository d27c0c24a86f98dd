package fileview

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"cordon/internal/filetree"
	"cordon/internal/gitrepo"
	"cordon/internal/ignore"
	"cordon/internal/rootfile"
)

// Entry is what a walk meets. It is Opaque if it is hidden, Git's own, or a directory that is closed or too deep,
// and Ignored if Git ignores it and tracks nothing at or below it.
type Entry struct {
	filetree.Entry
	Depth int // below the start
	route *route
}

// Open opens the entry, while it is being visited.
func (e *Entry) Open() (*File, error) {
	f, err := e.route.open()
	return f, about(e.Path, err)
}

// Born is nolink.Dir.Born for the entry, while it is being visited.
func (e *Entry) Born() int64 { return e.route.parent().dir.Born(e.route.end().name()) }

type walker struct {
	*route
	ctx   context.Context
	start int
	index func() gitrepo.Index
	visit func(*Entry) (bool, error)
	way   []string // the only names that are visited at the first levels
}

// Walk visits the entry at a path and then, in the order of a filetree.Tree, all that is in each directory
// for which visit returns true. It follows no link below the start, and enters nothing that is Opaque.
func (v *View) Walk(ctx context.Context, name string, visit func(*Entry) (enter bool, err error)) error {
	return v.walk(ctx, name, nil, visit)
}

// WalkDown is Walk from the top, over only a clean path, the directories that lead to it, and what is in it.
func (v *View) WalkDown(ctx context.Context, name string, visit func(*Entry) (enter bool, err error)) error {
	if name == filetree.Top {
		return v.Walk(ctx, name, visit)
	}
	return v.walk(ctx, filetree.Top, strings.Split(name, "/"), visit)
}

func (v *View) walk(ctx context.Context, name string, way []string, visit func(*Entry) (bool, error)) error {
	r, err := v.locate(name)
	if err != nil {
		return err
	}
	defer r.close()
	if h := r.end(); h.Mode == 0 {
		return about(name, unix.ENOENT)
	} else if h.IsDir() && h.dir == nil {
		if err := r.enter(); err != nil {
			return about(name, err)
		}
	}
	var patterns *ignore.Patterns
	for i := 1; i < len(r.hops); i++ {
		patterns = (&route{View: v, hops: slices.Clone(r.hops[:i])}).patterns(patterns)
		if patterns.Cover(r.hops[i].Path, r.hops[i].IsDir()) { // whoever names it wants what it holds
			patterns = nil
		}
	}
	w := walker{r, ctx, len(r.hops), sync.OnceValue(v.Git.Index), visit, way}
	return w.walk(patterns, false, false)
}

// patterns adds those of the directory at the end, or starts afresh at a repository. Git passes over a file that it cannot read.
func (r *route) patterns(outer *ignore.Patterns) *ignore.Patterns {
	defer r.cut(len(r.hops))
	dir := r.end().Path
	if _, err := r.end().dir.Stat(".git"); err == nil || dir == filetree.Top {
		outer = (*ignore.Patterns)(nil).With(dir, r.Git.Ignore).With(dir, r.Git.Excludes(dir))
	}
	if r.step(".gitignore") != nil {
		return outer
	}
	f, err := r.open()
	if err != nil {
		return outer
	}
	defer f.Close()
	text, _ := f.all(ignore.MaxSize)
	return outer.With(dir, text)
}

// walk visits the end of the route.
func (w *walker) walk(patterns *ignore.Patterns, covered, opaque bool) error {
	if w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	h, depth := w.end(), len(w.hops)
	if opaque = opaque || h.IsDir() && depth > maxDepth; h.IsDir() && !opaque && h.dir == nil {
		err := w.enter()
		if opaque = closed(err); rootfile.Absent(err) {
			return nil
		} else if err != nil && !opaque {
			return about(h.Path, err)
		}
	}
	e := Entry{h.Entry, depth - w.start, w.route}
	e.Opaque, e.Ignored = opaque, covered && !w.index().Has(e.Path)
	if enter, err := w.visit(&e); err != nil || !enter || opaque || h.dir == nil {
		return err
	}
	names, err := w.next()
	if errors.Is(err, ErrChanged) || rootfile.Absent(err) {
		return nil // it has gone from here
	} else if err != nil {
		return about(e.Path, err)
	}
	if covered && !e.Ignored {
		_, err := h.dir.Stat(".git")
		covered = err != nil // a submodule is tracked, whatever matches its name
	}
	if !covered {
		patterns = w.patterns(patterns)
	}
	for _, name := range names {
		err := w.step(name)
		switch h := w.end(); {
		case errors.Is(err, ErrChanged):
			err = nil
		case err != nil && !closed(err):
			err = about(e.Path, err)
		case h.Mode == 0 || !w.Role.Shows(&h.Entry):
			err = nil
		default:
			err = w.walk(patterns, covered || patterns.Cover(h.Path, h.IsDir()), err != nil)
		}
		if w.cut(depth); err != nil {
			return err
		}
	}
	return nil
}

// next returns the names to visit in the directory at the end.
func (w *walker) next() ([]string, error) {
	level := len(w.hops) - w.start
	if level >= len(w.way) {
		return w.names()
	}
	dir, name := w.end().Path, w.way[level]
	if _, err := w.end().dir.Stat(name); rootfile.Absent(err) {
		return nil, nil
	}
	// Where case is ignored, only a listing tells the spelling that Git's patterns go by.
	if _, known := w.listed.Load(filetree.Join(dir, name)); !known {
		names, err := w.names()
		for _, name := range names {
			w.listed.Store(filetree.Join(dir, name), nil)
		}
		if err != nil || !slices.Contains(names, name) {
			return nil, err
		}
	}
	return []string{name}, w.steady()
}

func closed(err error) bool {
	return err != nil && (errors.Is(err, fs.ErrPermission) || errors.As(err, new(Refusal)))
}

func (r *route) names() ([]string, error) {
	dir, err := r.end().dir.Sub(".") // a directory can be listed once, and the top is shared
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Names()
	if slices.Sort(names); err == nil {
		err = r.steady()
	}
	return names, err
}
