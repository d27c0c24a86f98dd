package stage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"cordon/internal/durable"
	"cordon/internal/filetree"
	"cordon/internal/flat"
	"cordon/internal/flock"
	"cordon/internal/gitstep"
	"cordon/internal/journal"
	"cordon/internal/nolink"
)

// MaxShown is the largest file whose content a diff can have.
const MaxShown = 256 << 20

// Stage is a stage that this process holds. The caller closes it.
type Stage struct {
	Info
	Git     *gitstep.Step // nil outside a repository
	Special []string      // the pipes and sockets that the last scan found, which are never applied

	progress   Progress
	lock       *os.File
	place      filetree.Place
	listing    *filetree.Listing
	scanning   *os.File
	indexed    *gitstep.Step
	base, seen filetree.Snapshot
}

func lock(info Info, mode flock.Mode) (*os.File, error) {
	f, err := flock.Lock(info.dir, mode|flock.NoWait)
	if errors.Is(err, flock.ErrBusy) {
		return nil, fmt.Errorf("stage %s is in use by another command; let that end", info.ID)
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("stage %s has been discarded; see `cordon stage list`", info.ID)
	}
	return f, err
}

// Hold takes a stage: shared for a step or a diff, and exclusive to apply or undo it.
func Hold(info Info, mode flock.Mode, progress Progress) (_ *Stage, err error) {
	s := &Stage{place: filetree.Place{Name: filesDir}, progress: progress}
	if s.lock, err = lock(info, mode); err != nil {
		return nil, err
	}
	if s.place.Dir, err = nolink.Open(info.dir); err != nil {
		return nil, errors.Join(err, s.lock.Close())
	}
	if s.Info, err = readInfo(info.dir); err == nil {
		s.base, err = flat.ReadFile[filetree.Snapshot](s.path(baseFile), version)
	}
	if err == nil {
		if s.seen, err = flat.ReadFile[filetree.Snapshot](s.path(seenFile), version); errors.Is(err, fs.ErrNotExist) {
			s.seen, err = s.base, nil
		}
	}
	if err == nil {
		s.Git, err = gitstep.Resume(s.path(gitDir), s.Files())
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("open stage %s: %w; if it is damaged, discard it", info.ID, err)
	}
	return s, nil
}

// Share lets other steps and diffs use a stage that was held alone.
func (s *Stage) Share() error { return flock.Change(s.lock, flock.Shared) }

// Alone takes the stage for the caller alone, if nobody else holds it. Otherwise the caller must close it.
func (s *Stage) Alone() bool { return flock.Change(s.lock, flock.Exclusive|flock.NoWait) == nil }

// Close lets go of the stage.
func (s *Stage) Close() {
	s.CloseFiles()
	s.place.Dir.Close()
	flock.Release(s.lock)
}

// CloseFiles gives back their modes to the files that Scan had to open.
func (s *Stage) CloseFiles() {
	if s.listing != nil {
		s.listing.Close()
	}
	_ = s.scanning.Close() // it may be nil, or closed
}

// Discard removes a stage that nobody holds.
func Discard(info Info) error {
	held, err := lock(info, flock.Exclusive)
	if err != nil {
		return err
	}
	defer held.Close()
	return remove(info.dir)
}

// Remove discards a stage that the caller holds alone.
func (s *Stage) Remove() error { return remove(s.dir) }

func remove(dir string) error {
	if err := os.Remove(filepath.Join(dir, infoFile)); err != nil {
		return err
	}
	parent, err := nolink.Open(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.RemoveAll(filepath.Base(dir))
}

func (s *Stage) path(name string) string { return filepath.Join(s.dir, name) }

// Files is the host directory that stands for the workspace.
func (s *Stage) Files() string { return s.path(filesDir) }

// Scan reads what the stage holds now. Until CloseFiles, all of that can be read, whatever its mode.
func (s *Stage) Scan(ctx context.Context) (err error) {
	s.CloseFiles()
	// One scan must not close an entry again while another reads it.
	if s.scanning, err = flock.Await(ctx, s.path(scanLock), flock.Exclusive); err != nil {
		return explain("read stage "+s.ID, err)
	}
	defer func() {
		if s.listing == nil || !s.listing.Opened() {
			s.CloseFiles()
		}
	}()
	now := filetree.Snapshot{Taken: time.Now().UnixNano()}
	s.listing, err = filetree.List(ctx, s.place, filetree.Options{Insist: true, Skip: func(path string) bool { return slices.Contains(s.gitPlaces, path) }})
	if err == nil && len(s.listing.Tree) == 0 {
		err = fmt.Errorf("%s is gone", s.Files())
	}
	if err == nil && s.State != Open {
		return nil
	} else if err == nil {
		s.seen.Recall(s.listing.Tree)
		now.Tree, err = filetree.Hash(ctx, s.place, s.listing.Tree, s.progress.Of("hashing the stage"))
	}
	if err == nil {
		err = s.take(now)
	}
	if errors.Is(err, filetree.ErrTooLarge) {
		return fmt.Errorf("read stage %s: %w; discard it", s.ID, err)
	} else if err != nil {
		return explain("read stage "+s.ID, err)
	}
	return nil
}

// take makes now what was last seen.
func (s *Stage) take(now filetree.Snapshot) error {
	s.Special = nil
	now.Tree = slices.DeleteFunc(now.Tree, func(e filetree.Entry) bool {
		if e.IsSpecial() {
			s.Special = append(s.Special, e.Path)
		}
		return e.IsSpecial()
	})
	for before, after := range filetree.Pairs(s.base.Tree, now.Tree) {
		switch {
		case after != nil && after.Opaque:
			return fmt.Errorf("%s cannot be read", after.Path)
		case before == nil || after == nil:
		case filetree.Same(before, after):
			after.Opaque = before.Opaque
		case before.IsFile() && before.Stamp == after.Stamp && s.base.Settled(before):
			// The copy is not flushed, so a power cut can empty a file that no step has touched.
			return fmt.Errorf("its copy of %s is damaged; discard it", after.Path)
		}
	}
	sameIgnoring := slices.EqualFunc(s.seen.Tree, now.Tree, func(a, b filetree.Entry) bool {
		b.Ignored = a.Ignored
		return a == b
	})
	if sameIgnoring {
		return nil
	}
	markIgnored(s.place, now.Tree)
	s.seen = now
	return save(s.path(seenFile), now)
}

// Content identifies what the stage held at the last scan.
func (s *Stage) Content() *journal.Content { return contentOf(s.seen.Tree) }

// Changes lists how the stage differed at the last scan from the workspace that it was copied from.
func (s *Stage) Changes() []filetree.Change { return filetree.Changes(s.base.Tree, s.seen.Tree) }

// Seal ends the stage's steps, and removes from its copy all that has not changed.
func (s *Stage) Seal() error {
	if _, err := os.Lstat(s.path(sealedFile)); err == nil {
		return nil
	}
	if err := durable.WriteFile(s.path(sealedFile), []byte{version}); err != nil {
		return explain("close stage "+s.ID, err)
	}
	needed := map[string]bool{filetree.Top: true}
	for _, c := range s.Changes() {
		for name := c.Path; c.After != nil && !needed[name]; name = path.Dir(name) {
			needed[name] = true
		}
	}
	cursor := nolink.Cursor{Top: s.place.Dir}
	defer cursor.Close()
	for _, e := range s.seen.Tree {
		if !needed[e.Path] && needed[path.Dir(e.Path)] {
			_ = cursor.At(filesDir+"/"+e.Path, nolink.Dir.RemoveAll) // it only takes up space
		}
	}
	return nil
}
