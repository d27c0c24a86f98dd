package stage

import (
	"context"
	"errors"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"cordon/internal/filetree"
	"cordon/internal/nolink"
)

// Graft repeats some of another stage's changes in s, where no step may be running. Both have been scanned.
// It returns the paths at which s has a change of its own in the way. Those are replaced too, as far as they can be.
func (s *Stage) Graft(ctx context.Context, from *Stage, changes []filetree.Change) (conflicts []string, _ error) {
	made := map[string]bool{}
	changes = slices.DeleteFunc(slices.Clone(changes), func(c filetree.Change) bool {
		have := s.seen.Tree.Find(c.Path)
		done := filetree.Same(have, c.After)
		made[c.Path] = c.After.IsDir()
		orphan := c.After != nil && !made[path.Dir(c.Path)] && !s.seen.Tree.Find(path.Dir(c.Path)).IsDir()
		occupied := have.IsDir() && c.After != nil && !c.After.IsDir() &&
			slices.ContainsFunc(s.seen.Tree.Sub(c.Path), func(e filetree.Entry) bool { return from.base.Tree.Find(filetree.Join(c.Path, e.Path)) == nil })
		if !done && (orphan || occupied || !filetree.Same(have, c.Before)) {
			conflicts = append(conflicts, c.Path)
		}
		return done
	})
	for _, c := range slices.Backward(changes) {
		have := s.seen.Tree.Find(c.Path)
		if have == nil || have.IsDir() && c.After.IsDir() {
			continue
		} else if err := s.at(c.Path, func(p filetree.Place) error { return vacate(p, have, c.After) }); err != nil {
			return conflicts, explain("replace "+c.Path+" in stage "+s.ID, err)
		}
	}
	for _, c := range changes {
		if c.After == nil {
			continue
		}
		err := s.at(c.Path, func(to filetree.Place) error {
			if c.After.IsDir() && s.seen.Tree.Find(c.Path).IsDir() {
				return to.Dir.Chmod(to.Name, c.After.Perm())
			}
			return from.at(c.Path, func(source filetree.Place) error { return copyEntry(ctx, source, to, *c.After) })
		})
		if err != nil {
			return conflicts, explain("copy "+c.Path+" to stage "+s.ID, err)
		}
	}
	return conflicts, nil
}

// at calls do with the place of one of the stage's paths.
func (s *Stage) at(rel string, do func(filetree.Place) error) error {
	cursor := nolink.Cursor{Top: s.place.Dir}
	defer cursor.Close()
	return cursor.At(filetree.Join(s.place.Name, rel), func(dir nolink.Dir, name string) error { return do(filetree.Place{Dir: dir, Name: name}) })
}

// vacate removes the entry have, but keeps a directory that holds other files, unless its place is wanted.
func vacate(p filetree.Place, have, want *filetree.Entry) error {
	if !have.IsDir() {
		return p.Dir.Unlink(p.Name)
	}
	if err := p.Dir.Rmdir(p.Name); want != nil || !errors.Is(err, unix.ENOTEMPTY) {
		return err
	}
	return nil
}

func copyEntry(ctx context.Context, from, to filetree.Place, e filetree.Entry) error {
	e.Path = filetree.Top
	read, _, err := filetree.Copy(ctx, from, to, filetree.Tree{e}, filetree.Copying{})
	if err == nil && !filetree.Same(read.Find(filetree.Top), &e) {
		return filetree.ErrChanged
	}
	return err
}
