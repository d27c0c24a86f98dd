package stage

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/flock"
	"cordon/sandbox"
)

// Copy is Create for a dispatch.
func (t *Turn) Copy(ctx context.Context, sc Scope, user sandbox.User, origin Origin) (*Stage, error) {
	return t.make(ctx, "copy the workspace into a stage", sc.Progress, func(s *Stage) error {
		if err := s.markDispatch(); err != nil {
			return err
		}
		return s.fill(ctx, sc, user, origin)
	})
}

// Fork copies a scanned stage, with its base and its Git data, into a new one for a dispatch, which it holds alone.
func (t *Turn) Fork(ctx context.Context, from *Stage) (*Stage, error) {
	return t.make(ctx, "copy stage "+from.ID, from.progress, func(s *Stage) error {
		// A scan must not close an entry again while it is being copied.
		scanning, err := flock.Await(ctx, from.path(scanLock), flock.Exclusive)
		if err != nil {
			return err
		}
		defer scanning.Close()
		made, err := s.copyPart(ctx, from, filesDir)
		if err != nil {
			return err
		}
		if err := s.redate(from); err != nil {
			return err
		}
		base := filetree.Snapshot{Taken: time.Now().UnixNano(), Tree: slices.Clone(from.base.Tree)}
		for before, now := range filetree.Pairs(base.Tree, made) {
			if before != nil && filetree.Same(before, now) {
				before.Stamp = now.Stamp
			}
		}
		for _, part := range []string{gitDir, originalsDir} {
			if _, err := s.copyPart(ctx, from, part); err != nil {
				return err
			}
		}
		if err := errors.Join(save(s.path(baseFile), base), s.markDispatch()); err != nil {
			return err
		}
		s.base, s.seen = base, base
		return s.describe(description{Workspace: from.Workspace, Created: time.Now().UnixNano(), Origin: from.Origin, GitPlaces: from.gitPlaces})
	})
}

// redate keeps make and Python from using what was built from another version of a source, which would mislead a check.
// An unchanged file gets its first time, a changed output an old one, and a changed source none before its stage's.
func (s *Stage) redate(from *Stage) error {
	now, old := time.Now().UnixNano(), time.Date(1980, 1, 2, 0, 0, 0, 0, time.UTC).UnixNano() // a zip file holds none earlier
	for before, after := range filetree.Pairs(from.base.Tree, from.seen.Tree) {
		if !after.IsFile() {
			continue
		}
		want := after.ModTime
		switch {
		case filetree.Same(before, after):
			want = before.ModTime
		case from.Ignored(filetree.Change{Path: after.Path, Before: before, After: after}):
			want = old
		case want < from.Created.UnixNano():
			want = now
		}
		if want == after.ModTime {
			continue
		}
		// One in a closed directory is out of a build's reach too.
		if err := s.at(after.Path, func(p filetree.Place) error { return p.Dir.Touch(p.Name, want) }); err != nil && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	return nil
}

// copyPart copies one entry of another stage's directory, if it is there.
func (s *Stage) copyPart(ctx context.Context, from *Stage, name string) (filetree.Tree, error) {
	source := filetree.Place{Dir: from.place.Dir, Name: name}
	l, err := filetree.List(ctx, source, filetree.Options{Insist: true})
	if err != nil {
		return nil, err
	}
	defer l.Close()
	if len(l.Tree) == 0 {
		return nil, nil
	}
	_, made, err := filetree.Copy(ctx, source, filetree.Place{Dir: s.place.Dir, Name: name}, slices.Clone(l.Tree), filetree.Copying{Progress: s.progress.Of("copying the stage")})
	return made, err
}

// markDispatch comes before describe, so that no crash leaves the stage to pass for the user's.
func (s *Stage) markDispatch() error { return durable.WriteFile(s.path(confinedFile), []byte{version}) }

// LinkedAcross returns two names that one file had at the last scan, of which only the first is inside, or "".
func (s *Stage) LinkedAcross(inside func(path string) bool) (in, out string) {
	within := map[uint64]string{}
	for i := range s.seen.Tree {
		if e := &s.seen.Tree[i]; e.IsFile() && inside(e.Path) {
			within[e.Stamp.Inode] = e.Path
		}
	}
	for i := range s.seen.Tree {
		if e := &s.seen.Tree[i]; e.IsFile() && within[e.Stamp.Inode] != "" && !inside(e.Path) {
			return within[e.Stamp.Inode], e.Path
		}
	}
	return "", ""
}
