package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"cordon/internal/durable"
	"cordon/internal/home"
	"cordon/internal/linkpath"
	"cordon/internal/nolink"
)

// canonical resolves a path that the user gave.
func canonical(name string) (string, error) {
	if name == "" {
		return "", errors.New("a path is empty")
	} else if !filepath.IsAbs(name) {
		cwd, err := os.Getwd()
		if err != nil {
			return "", err
		}
		name = cwd + "/" + name // not Join, which would cancel a link against ".."
	}
	resolved, _, err := linkpath.Resolve(name)
	return resolved, err
}

// destination returns the canonical form of name, if nothing is there and it lies in no place that is taken.
// source is the backup to restore, whose new home may be the very one that is in force, as long as that does not exist.
func (o Options) destination(name, source string) (string, error) {
	dest, err := canonical(name)
	if err != nil {
		return "", err
	}
	for _, path := range []string{strings.TrimRight(name, "/"), dest} { // the first may be a link that leads nowhere
		if _, err := os.Lstat(path); err == nil {
			return "", fmt.Errorf("%s exists already, and nothing is overwritten; name a new directory", path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	homes := o.Home.Dirs()
	for _, k := range kinds() {
		if linked, err := filepath.EvalSymlinks(filepath.Join(o.Home.Data, k.top)); err == nil && o.Home.Data != "" {
			homes = append(homes, linked)
		}
	}
	if source != "" && dest == o.Home.Data {
		homes = nil
	}
	for _, taken := range []struct {
		what string
		dirs []string
	}{{"the backup itself", []string{source}}, {"Cordon's home", homes}, {"a workspace, where steps could read it (the current directory counts as one)", o.Workspaces}} {
		for _, dir := range taken.dirs {
			if dir != "" && linkpath.Within(dir, dest) {
				return "", fmt.Errorf("%s would lie in %s; name a directory outside %s", dest, taken.what, dir)
			}
		}
	}
	return dest, nil
}

// makeParents makes the directories above dest that are missing.
func makeParents(dest string) error { return os.MkdirAll(filepath.Dir(dest), 0o700) }

// claimHome makes dest with its marker in it, in one step.
func claimHome(dest string) error {
	if err := makeParents(dest); err != nil {
		return err
	}
	parent, err := nolink.Open(filepath.Dir(dest))
	if err != nil {
		return err
	}
	defer parent.Close()
	fresh, err := os.MkdirTemp(filepath.Dir(dest), ".cordon-restore-")
	if err != nil {
		return err
	}
	if err = durable.WriteFile(filepath.Join(fresh, home.IncompleteMarker), nil); err == nil {
		err = parent.Rename(filepath.Base(fresh), filepath.Base(dest))
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(fresh))
	}
	return parent.Sync()
}

// abandonHome removes a half-restored home. Its marker goes last.
func abandonHome(dest string) error {
	entries, err := os.ReadDir(dest)
	for _, entry := range entries {
		if entry.Name() != home.IncompleteMarker {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dest, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	return os.RemoveAll(dest)
}
