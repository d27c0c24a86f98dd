package hold

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"

	"cordon/internal/rootfile"
	"cordon/sandbox"
)

// Suffix ends the name of a file that was set aside.
const Suffix = ".cordon-held"

// Held is one change that was undone.
type Held struct {
	Path     string `json:"path"`
	As       string `json:"renamed_to,omitempty"` // empty if the step had removed the file
	Restored bool   `json:"restored"`
}

func (h Held) String() string {
	switch {
	case h.As == "":
		return fmt.Sprintf("put back %s, a protected file that the step removed", h.Path)
	case h.Restored:
		return fmt.Sprintf("%s is protected, so the step's version is now %s; read it before you use it", h.Path, h.As)
	}
	return fmt.Sprintf("%s appeared during the step in a protected place and is now %s; read it, and rename it back to use it", h.Path, h.As)
}

// Open opens the directory that areas are relative to, even if the step closed it.
func Open(dir string) (*os.Root, error) {
	if info, err := os.Lstat(dir); err == nil && info.Mode().Perm()&0o500 != 0o500 {
		_ = os.Chmod(dir, info.Mode().Perm()|0o700) // OpenRoot reports a failure
	}
	return os.OpenRoot(dir)
}

// Undo reverts every change in the guard's areas.
func Undo(guard sandbox.Guard) ([]Held, error) {
	if len(guard.Areas) == 0 {
		return nil, nil
	}
	root, err := Open(guard.Root)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	changes, findErr := Changes(root, guard.Areas)
	held, err := Revert(root, changes)
	return held, errors.Join(findErr, err)
}

// Revert renames what the step wrote and puts back what was there. It goes on after an error.
func Revert(root *os.Root, changes []Change) ([]Held, error) {
	var held []Held
	var errs []error
	for _, c := range changes {
		h := Held{Path: c.Path, Restored: c.Before != nil}
		err := insist(root, path.Dir(c.Path), func() (err error) {
			if !c.Gone && h.As == "" {
				h.As, err = setAside(root, c.Path)
			}
			if err == nil && c.Before != nil {
				err = restore(root, c.Path, *c.Before)
			}
			return err
		})
		switch {
		case err == nil:
			held = append(held, h)
		case !rootfile.Absent(err) || c.Before != nil: // two areas can share one planted link
			errs = append(errs, fmt.Errorf("set aside %s: %w", c.Path, err))
		}
	}
	return held, errors.Join(errs...)
}

func setAside(root *os.Root, name string) (string, error) {
	dir, base := path.Split(name)
	stem := dir + base[:min(len(base), 200)] // leaves room within the longest file name
	for n := 1; ; n++ {
		as := stem + Suffix
		if n > 9 { // counting on would take quadratic time
			as = stem + "." + rand.Text() + Suffix
		} else if n > 1 {
			as = stem + "." + strconv.Itoa(n) + Suffix
		}
		if _, err := root.Lstat(as); err == nil {
			continue
		}
		// A tool that searches its directory would follow a link under any name.
		if target, err := root.Readlink(name); err == nil && dir != "" {
			if err := linkToText(root, name, as, target); err != nil {
				return "", err
			}
			return as, nil
		}
		if err := root.Rename(name, as); err != nil {
			return "", err
		}
		return as, nil
	}
}

// linkToText replaces a link by a file that holds its target. The link goes even if that cannot be written.
func linkToText(root *os.Root, link, as, target string) error {
	if err := root.Remove(link); err != nil {
		return err
	}
	f, err := root.OpenFile(as, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(target + "\n")
	return errors.Join(err, f.Close())
}

func restore(root *os.Root, name string, file sandbox.File) error {
	if err := root.MkdirAll(path.Dir(name), 0o777); err != nil {
		return err
	}
	if file.Mode&fs.ModeSymlink != 0 {
		return root.Symlink(string(file.Data), name)
	}
	return root.WriteFile(name, file.Data, file.Mode)
}
