package stage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/flat"
	"cordon/internal/gitrepo"
	"cordon/internal/journal"
	"cordon/internal/linkpath"
	"cordon/internal/nolink"
	"cordon/internal/protect"
)

// Progress is told what is being done, and how much of it is. It is called from many goroutines.
type Progress func(what string, done, total int64)

// Of stays quiet about work that is over at once.
func (p Progress) Of(what string) filetree.Progress {
	began := time.Now()
	return func(done, total int64) {
		if p != nil && time.Since(began) > time.Second {
			p(what, done, total)
		}
	}
}

// Scope is the real workspace as steps may see it.
type Scope struct {
	Git      *gitrepo.Layout // its Root is the workspace
	Rules    *protect.Rules
	Cache    string // a directory that remembers the files' sums, or ""
	Progress Progress
}

// gitPlaces lists the workspace's Git directories and the pointers to them, which are not content.
func (sc Scope) gitPlaces() (places []string) {
	for _, repo := range sc.Git.Repos {
		for _, place := range []string{repo.WorkTree + "/.git", repo.Common} {
			if linkpath.Within(sc.Git.Root, place) {
				places = append(places, place[len(sc.Git.Root)+1:])
			}
		}
	}
	return places
}

// survey is the listed workspace. Hidden entries and Git's directories are opaque in it.
type survey struct {
	filetree.Place
	filetree.Snapshot
	known filetree.Snapshot
}

// survey also extends the rules through the workspace's links. The caller closes its Dir.
func (sc Scope) survey(ctx context.Context) (s survey, err error) {
	if s.Dir, err = nolink.Open(sc.Git.Root); err != nil {
		return s, err
	}
	s.Name, s.Taken = filetree.Top, time.Now().UnixNano()
	gitPlaces := sc.gitPlaces()
	l, err := filetree.List(ctx, s.Place, filetree.Options{Opaque: func(path string) bool {
		return sc.Rules.Hides(path) || slices.Contains(gitPlaces, path) && isDir(sc.Git.Root+"/"+path)
	}})
	var grown bool
	if err == nil {
		grown, err = sc.Rules.FollowLinks(links(l.Tree))
	}
	if err != nil {
		s.Dir.Close()
		return s, err
	}
	if grown { // a hidden link hides its target
		s.Dir.Close()
		return sc.survey(ctx)
	}
	s.Tree = l.Tree
	s.known, _ = flat.ReadFile[filetree.Snapshot](sc.sums(), version) // it only saves work
	s.known.Recall(s.Tree)
	return s, nil
}

func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

func links(t filetree.Tree) (all []protect.Link) {
	for i := range t {
		if t[i].IsLink() {
			all = append(all, protect.Link{Path: t[i].Path, Target: t[i].Sum})
		}
	}
	return all
}

func (sc Scope) sums() string {
	if sc.Cache == "" {
		return ""
	}
	return filepath.Join(sc.Cache, "sums")
}

// remember saves the sums of the hashed survey. A failure only costs the next one time.
func (sc Scope) remember(s survey) {
	current := slices.Clone(s.Tree)
	for i := range current {
		if current[i].IsFile() && !current[i].Opaque {
			current[i].Sum = ""
		}
	}
	if s.known.Recall(current); sc.Cache != "" && !slices.Equal(current, s.Tree) && os.MkdirAll(sc.Cache, 0o700) == nil {
		_ = save(sc.sums(), s.Snapshot)
	}
}

// Follow extends the rules through the workspace's links.
func (sc Scope) Follow(ctx context.Context) error {
	_, err := sc.Hidden(ctx)
	return err
}

// Hidden lists the absolute paths that the rules hide, at any depth.
func (sc Scope) Hidden(ctx context.Context) (paths []string, err error) {
	s, err := sc.survey(ctx)
	if err != nil {
		return nil, explain("read the workspace", err)
	}
	defer s.Dir.Close()
	for _, e := range s.Tree {
		if (e.Opaque || e.IsLink()) && sc.Rules.Hides(e.Path) {
			paths = append(paths, sc.Git.Root+"/"+e.Path)
		}
	}
	return paths, nil
}

// Content identifies the workspace's files as they are now.
func (sc Scope) Content(ctx context.Context) (*journal.Content, error) {
	s, err := sc.survey(ctx)
	if err == nil {
		defer s.Dir.Close()
		s.Tree, err = filetree.Hash(ctx, s.Place, s.Tree, sc.Progress.Of("hashing the workspace"))
	}
	if err != nil {
		return nil, explain("read the workspace", err)
	}
	sc.remember(s)
	t := without(s.Tree, sc.gitPlaces())
	markIgnored(s.Place, t)
	return contentOf(t), nil
}

// Sources is the digest of that name for any directory.
func Sources(ctx context.Context, dir string, progress Progress) (string, error) {
	root, err := nolink.Open(dir + "/.")
	if err != nil {
		return "", err
	}
	defer root.Close()
	place := filetree.Place{Dir: root, Name: filetree.Top}
	l, err := filetree.List(ctx, place, filetree.Options{Skip: InGit})
	if err == nil {
		markIgnored(place, l.Tree)
		l.Tree, err = filetree.Hash(ctx, place, slices.DeleteFunc(l.Tree, func(e filetree.Entry) bool { return e.Ignored }), progress.Of("hashing "+dir))
	}
	if err != nil {
		return "", fmt.Errorf("read %s: %w", dir, err)
	}
	return contentOf(l.Tree).Sources, nil
}

func without(t filetree.Tree, places []string) filetree.Tree {
	return slices.DeleteFunc(t, func(e filetree.Entry) bool { return slices.Contains(places, e.Path) })
}

func contentOf(t filetree.Tree) *journal.Content {
	return &journal.Content{
		All:     t.Digest(func(*filetree.Entry) bool { return true }),
		Sources: t.Digest(func(e *filetree.Entry) bool { return !e.Ignored && !e.IsDir() && !e.Opaque && !InGit(e.Path) }),
	}
}

// InGit reports whether the path is, or lies in, something named .git.
func InGit(path string) bool { return strings.Contains("/"+strings.ToLower(path)+"/", "/.git/") }

func explain(what string, err error) error {
	if errors.Is(err, filetree.ErrTooLarge) {
		return fmt.Errorf("%s: %w; name a smaller part with --workspace, or cover the bulk with paths.hidden", what, err)
	}
	return fmt.Errorf("%s: %w", what, durable.Explain(err))
}
