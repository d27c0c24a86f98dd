package stage

import (
	"cmp"
	"encoding/hex"
	"errors"
	"os"
	"path"

	"cordon/internal/filetree"
	"cordon/internal/nolink"
)

// ErrGone means that the version which a stage began with can no longer be had.
var ErrGone = errors.New("its earlier version is no longer in the workspace")

func (s *Stage) original(e *filetree.Entry) filetree.Entry {
	kept := *e
	kept.Path = originalsDir + "/" + hex.EncodeToString([]byte(e.Sum))
	return kept
}

// KeepOriginals saves the earlier version of each changed file that Git does not ignore,
// so that a diff outlasts the user's own edits. It is no loss if that fails.
func (s *Stage) KeepOriginals() {
	for _, c := range s.Changes() {
		if c.Before != nil && (c.After == nil || c.After.Sum != c.Before.Sum) {
			s.KeepOriginal(c.Path)
		}
	}
}

// KeepOriginal does that for one path.
func (s *Stage) KeepOriginal(name string) {
	e := s.base.Tree.Find(name)
	if !e.IsFile() || e.Ignored || e.Opaque || e.Size > MaxShown {
		return
	}
	kept := s.path(s.original(e).Path)
	if _, err := os.Lstat(kept); err == nil {
		return
	}
	if data, err := s.inWorkspace(e); err == nil && os.MkdirAll(s.path(originalsDir), 0o700) == nil {
		_ = os.WriteFile(kept, data, 0o600)
	}
}

func (s *Stage) inWorkspace(e *filetree.Entry) ([]byte, error) {
	root, err := nolink.Open(s.Workspace)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return filetree.Place{Dir: root, Name: filetree.Top}.Read(e)
}

// Before returns the content of a change's Before, which is at most MaxShown bytes.
func (s *Stage) Before(e *filetree.Entry) ([]byte, error) {
	kept := s.original(e)
	data, err := filetree.Place{Dir: s.place.Dir, Name: filetree.Top}.Read(&kept)
	if err != nil {
		data, err = s.inWorkspace(e)
	}
	if err != nil {
		return nil, ErrGone
	}
	return data, nil
}

// After returns the content of a change's After, likewise.
func (s *Stage) After(e *filetree.Entry) ([]byte, error) { return s.place.Read(e) }

// IgnoresDir reports whether Git ignores the directory, in the stage if it is still there.
func (s *Stage) IgnoresDir(name string) bool {
	e := cmp.Or(s.seen.Tree.Find(name), s.base.Tree.Find(name))
	return e != nil && e.Ignored
}

// Ignored reports whether Git ignores the changed path both before and after. A change to the rules themselves is never ignored.
func (s *Stage) Ignored(c filetree.Change) bool {
	for _, e := range []*filetree.Entry{c.Before, c.After} {
		if e != nil && !e.Ignored {
			return false
		}
	}
	dir := path.Dir(c.Path)
	if c.After != nil && path.Base(c.Path) == ".gitignore" && !s.IgnoresDir(dir) {
		return false
	}
	for s.base.Tree.Find(dir) == nil {
		dir = path.Dir(dir)
	}
	if s.IgnoresDir(dir) && !s.base.Tree.Find(dir).Ignored {
		return false
	}
	if s.Git != nil && s.indexed == nil {
		s.indexed = s.Git.Indexed()
	}
	return s.Git == nil || !s.Git.Tracked(s.Workspace+"/"+c.Path) && !s.indexed.Tracked(s.Workspace+"/"+c.Path)
}
