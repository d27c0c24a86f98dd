package stage

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"cordon/internal/filetree"
	"cordon/internal/linkpath"
	"cordon/internal/nolink"
	"cordon/internal/protect"
	"cordon/sandbox"
)

// Hidden lists the files and directories that are empty in the stage, since they may not or could not be read.
func (s *Stage) Hidden() (paths []string) {
	for _, e := range s.base.Tree {
		if e.Opaque {
			paths = append(paths, e.Path)
		}
	}
	return paths
}

// Follow extends the rules through the links that the stage had at the last scan, and those that it began with.
func (s *Stage) Follow(rules *protect.Rules) error {
	_, err := rules.FollowLinks(append(links(s.base.Tree), links(s.seen.Tree)...))
	return err
}

// CheckHidden refuses a stage that holds what the rules have come to hide.
// It comes before Follow, since a link that a step made reveals nothing that the step could not read.
func (s *Stage) CheckHidden(sc Scope) error {
	if _, err := sc.Rules.FollowLinks(links(s.base.Tree)); err != nil {
		return err
	}
	for i := range s.base.Tree {
		if e := &s.base.Tree[i]; !e.Opaque && !e.IsLink() && sc.Rules.Hides(e.Path) {
			return fmt.Errorf("policy now hides %s, which stage %s holds; apply or discard it, or open another with --stage=new", e.Path, s.ID)
		}
	}
	return nil
}

const maxCovers = 1000 // mounts; other hidden files are empty all the same

// Mounts shows the stage at the workspace's path.
func (s *Stage) Mounts(readOnly, gitReadOnly bool) ([]sandbox.Mount, error) {
	mounts := []sandbox.Mount{{Kind: sandbox.Bind, Source: s.Files(), Target: s.Workspace, ReadOnly: readOnly}}
	cursor := nolink.Cursor{Top: s.place.Dir}
	defer cursor.Close()
	// A step may have moved a mount point, with the directory around it.
	at := func(name string) *filetree.Entry {
		e, err := filetree.Look(&cursor, filesDir+"/"+name)
		if err != nil {
			return nil
		}
		return e
	}
	for _, name := range s.Hidden() {
		if e := at(name); len(mounts) <= maxCovers && e.IsFile() {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.Content, Target: s.Workspace + "/" + name, ReadOnly: true})
		} else if len(mounts) <= maxCovers && e.IsDir() {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.EmptyDir, Target: s.Workspace + "/" + name, ReadOnly: true})
		}
	}
	if s.Git != nil {
		private, err := s.Git.Mounts(gitReadOnly)
		if err != nil {
			return nil, err
		}
		for _, m := range private {
			below := func(above sandbox.Mount) bool {
				return above.Target != s.Workspace && linkpath.Within(above.Target, m.Target)
			}
			if name, inside := strings.CutPrefix(m.Target, s.Workspace+"/"); !inside || at(name).IsDir() || slices.ContainsFunc(mounts, below) {
				mounts = append(mounts, m)
			}
		}
	}
	for _, name := range s.gitPlaces {
		if gitReadOnly && at(name).IsFile() { // a pointer
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.Pin, Target: s.Workspace + "/" + name, ReadOnly: true})
		}
	}
	if gitReadOnly && s.Dispatch { // a nested repository's is Git's state too
		for _, name := range s.nestedGit() {
			target := s.Workspace + "/" + name
			if e := at(name); (e.IsDir() || e.IsFile()) && !slices.ContainsFunc(mounts[1:], func(m sandbox.Mount) bool { return linkpath.Within(m.Target, target) }) {
				mounts = append(mounts, sandbox.Mount{Kind: sandbox.Pin, Target: target, ReadOnly: true})
			}
		}
	}
	slices.SortStableFunc(mounts, func(a, b sandbox.Mount) int { return strings.Compare(a.Target, b.Target) })
	return mounts, nil
}

// nestedGit lists each .git that the stage began with, and where a step has since moved one with the directory around it.
func (s *Stage) nestedGit() (names []string) {
	inodes := map[uint64]bool{}
	for i := range s.base.Tree {
		if e := &s.base.Tree[i]; path.Base(e.Path) == ".git" {
			names, inodes[e.Stamp.Inode] = append(names, e.Path), true
		}
	}
	for i := range s.seen.Tree {
		if e := &s.seen.Tree[i]; inodes[e.Stamp.Inode] && path.Base(e.Path) == ".git" {
			names = append(names, e.Path)
		}
	}
	return names
}
