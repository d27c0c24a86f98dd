// Package workspace finds the one directory of the user's that a step may write, and keeps Cordon's state about it.
package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"syscall"

	"cordon/internal/home"
	"cordon/internal/linkpath"
)

// ErrUnfit marks a directory that no step may have as its workspace.
var ErrUnfit = errors.New("cannot be the workspace")

// Workspace holds canonical paths.
type Workspace struct {
	Root string
	Dir  string // where a step starts: the current directory if Root holds it, else Root
}

// Find returns named if it is set, else the Git work tree around cwd, else cwd. It does not judge it: see Check.
func Find(cwd, named string) (Workspace, error) {
	dir, err := filepath.EvalSymlinks(cwd)
	if err != nil {
		return Workspace{}, fmt.Errorf("resolve the current directory: %w; change to one that exists", err)
	}
	if named == "" {
		return Workspace{Root: enclosingWorkTree(dir), Dir: dir}, nil
	}
	if !filepath.IsAbs(named) {
		named = dir + "/" + named // not Join, which would cancel a link against ".."
	}
	root, err := filepath.EvalSymlinks(named + "/.")
	if err != nil {
		return Workspace{}, fmt.Errorf("resolve --workspace: %w; name an existing directory", err)
	}
	if !linkpath.Within(root, dir) {
		dir = root
	}
	return Workspace{Root: root, Dir: dir}, nil
}

func enclosingWorkTree(dir string) string {
	for top := dir; ; top = filepath.Dir(top) {
		// Like Git, pass over what another user put in a shared directory such as /tmp.
		var git, parent syscall.Stat_t
		if syscall.Lstat(filepath.Join(top, ".git"), &git) == nil && syscall.Stat(top, &parent) == nil &&
			(git.Uid == parent.Uid || int(git.Uid) == os.Geteuid()) {
			return top
		}
		if top == "/" {
			return dir
		}
	}
}

// Check refuses a workspace that would expose more than a project.
func (w Workspace) Check(h home.Home, managedDir string) error {
	if err := CheckMount(w.Root, h, managedDir); err != nil {
		return fmt.Errorf("%s %w: %w; change to a project's directory, or name it with --workspace", w.Root, ErrUnfit, err)
	}
	if inGitDir(w.Root) {
		return fmt.Errorf("%s %w: it lies in a Git directory; change to a work tree", w.Root, ErrUnfit)
	}
	return nil
}

// inGitDir also knows a bare repository, whose hooks and configuration nothing would protect.
func inGitDir(dir string) bool {
	for ; dir != "/"; dir = filepath.Dir(dir) {
		has := func(name string) bool { return syscall.Access(dir+"/"+name, 0) == nil }
		if filepath.Base(dir) == ".git" || has("HEAD") && has("objects/.") && has("refs/.") && !has(".git") {
			return true
		} else if has(".git") {
			break // a worktree may be kept inside its bare repository
		}
	}
	return false
}

// CheckMount says why no step may see the canonical path dir.
func CheckMount(dir string, h home.Home, managedDir string) error {
	if dir == "/" {
		return errors.New("it is the whole machine")
	}
	for _, system := range []string{"/proc", "/sys"} {
		if linkpath.Within(system, dir) {
			return errors.New("it belongs to the kernel")
		}
	}
	if info, err := os.Stat(dir); err != nil {
		return err
	} else if !info.IsDir() && !info.Mode().IsRegular() {
		return errors.New("it is a socket, a pipe or a device")
	}
	var unresolved error
	holds := func(path string) bool {
		if !filepath.IsAbs(path) {
			return false // an unset variable names nothing
		}
		inside, err := linkpath.Enters(dir, path)
		// After su, variables name another user's directories. Such a path leads this user nowhere.
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			unresolved = fmt.Errorf("it may hold %s, which must be repaired first: %w", path, err)
		}
		return inside != ""
	}
	if account, err := user.Current(); holds(os.Getenv("HOME")) || err == nil && holds(account.HomeDir) {
		return errors.New("it is or holds your home directory")
	}
	if dir == "/dev" || slices.ContainsFunc([]string{"/run", os.Getenv("XDG_RUNTIME_DIR"), os.Getenv("SSH_AUTH_SOCK")}, holds) {
		return errors.New("it holds devices, or the sockets of your session")
	}
	for _, own := range h.Dirs() {
		if holds(own) {
			return fmt.Errorf("it holds Cordon's home, %s", own)
		}
		if linkpath.Within(own, dir) {
			return fmt.Errorf("it lies in Cordon's home, %s", own)
		}
	}
	if linkpath.FirstWithin(dir, h.Links) != "" {
		return errors.New("it holds a link that leads to Cordon's home")
	}
	if holds(managedDir) {
		return fmt.Errorf("it holds the managed policy's directory, %s", managedDir)
	}
	return unresolved
}
