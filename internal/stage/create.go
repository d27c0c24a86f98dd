package stage

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/flock"
	"cordon/internal/gitstep"
	"cordon/internal/nolink"
	"cordon/internal/swap"
	"cordon/sandbox"
)

// Create copies the workspace into a new stage, which it holds alone. user is who steps run as.
func (t *Turn) Create(ctx context.Context, sc Scope, user sandbox.User, origin Origin) (*Stage, error) {
	return t.make(ctx, "copy the workspace into a stage", sc.Progress, func(s *Stage) error { return s.fill(ctx, sc, user, origin) })
}

// make returns a new stage, once fill has written it.
func (t *Turn) make(ctx context.Context, what string, progress Progress, fill func(*Stage) error) (*Stage, error) {
	t.sweep(ctx)
	dir := filepath.Join(t.dir, swap.NewID())
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, explain("make a stage", err)
	}
	s := &Stage{Info: Info{dir: dir}, progress: progress, place: filetree.Place{Name: filesDir}}
	var err error
	if s.lock, err = flock.Lock(dir, flock.Exclusive); err == nil {
		if s.place.Dir, err = nolink.Open(dir); err != nil {
			_ = s.lock.Close()
		}
	}
	if err == nil {
		if err = fill(s); err != nil {
			s.Close()
		}
	}
	if err != nil {
		return nil, errors.Join(explain(what, err), durable.RemoveAll(dir))
	}
	return s, nil
}

func (s *Stage) fill(ctx context.Context, sc Scope, user sandbox.User, origin Origin) (err error) {
	d := description{Workspace: sc.Git.Root, Created: time.Now().UnixNano(), Origin: origin, GitPlaces: sc.gitPlaces()}
	// Git's state is read first, so that a commit made during the copy is a conflict later.
	if len(sc.Git.Repos) > 0 {
		if s.Git, err = gitstep.Begin(s.path(gitDir), sc.Git, gitstep.Checkout, user); err != nil {
			return err
		}
	}
	source, err := sc.survey(ctx)
	if err != nil {
		return err
	}
	defer source.Dir.Close()
	var made filetree.Tree
	if source.Tree, made, err = filetree.Copy(ctx, source.Place, s.place, source.Tree, filetree.Copying{Progress: sc.Progress.Of("copying the workspace")}); err != nil {
		return err
	}
	taken := time.Now().UnixNano()

	// Nothing else has the CPUs now.
	var group errgroup.Group
	group.Go(func() error { sc.remember(source); return nil })
	if s.Git != nil {
		group.Go(func() error { return s.stageGit(sc, source.Tree, made) })
	}
	s.base = filetree.Snapshot{Taken: taken, Tree: without(slices.Clone(made), d.GitPlaces)}
	markIgnored(s.place, s.base.Tree)
	s.seen = s.base
	if err := errors.Join(save(s.path(baseFile), s.base), group.Wait()); err != nil {
		return err
	}
	return s.describe(d)
}

// describe completes a new stage.
func (s *Stage) describe(d description) (err error) {
	if err := errors.Join(save(s.path(infoFile), d), durable.Sync(filepath.Dir(s.dir))); err != nil {
		return err
	}
	if s.Info, err = readInfo(s.dir); err == nil {
		s.Git, err = gitstep.Resume(s.path(gitDir), s.Files())
	}
	return err
}

func (s *Stage) stageGit(sc Scope, source, made filetree.Tree) error {
	var hidden []string
	gitPlaces := sc.gitPlaces()
	for i := range source {
		if source[i].Opaque && !slices.Contains(gitPlaces, source[i].Path) {
			hidden = append(hidden, sc.Git.Root+"/"+source[i].Path)
		}
	}
	stamp := func(t filetree.Tree, path string) [2]uint64 {
		if e := t.Find(path[len(sc.Git.Root)+1:]); e != nil && !e.Opaque {
			return [2]uint64{e.Stamp.Inode, uint64(e.Stamp.Changed)}
		}
		return [2]uint64{}
	}
	if err := s.Git.Stage(hidden, func(path string) (original, copied [2]uint64) { return stamp(source, path), stamp(made, path) }); err != nil {
		return fmt.Errorf("prepare its Git directory: %w", err)
	}
	return nil
}
