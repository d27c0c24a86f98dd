package gitrepo

import (
	"errors"
	"os"
	"path/filepath"

	"cordon/internal/durable"
)

func (r *Repo) worktreeDir(name string) string { return filepath.Join(r.Common, "worktrees", name) }

// HasWorktree reports whether the canonical path is the repository's linked worktree of that name.
func (r *Repo) HasWorktree(name, path string) bool {
	linked := (&Layout{Root: path}).locate(path)
	return linked != nil && linked.GitDir == r.worktreeDir(name)
}

// AddWorktree writes the pointers of a linked worktree that has the ref checked out, and no files yet.
// name is the caller's alone. It finishes an earlier call that was cut off, and takes no directory that holds anything else.
func (r *Repo) AddWorktree(name, path, ref string) error {
	if r.HasWorktree(name, path) {
		return nil
	}
	if err := os.MkdirAll(path, 0o777); err != nil {
		return err
	}
	dotGit, gitDir := filepath.Join(path, ".git"), r.worktreeDir(name)
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	if len(entries) == 1 { // an earlier call may have made .git, and not yet written it
		if info, err := os.Lstat(dotGit); err == nil && info.Mode().IsRegular() && (info.Size() == 0 || readLine(dotGit) == "gitdir: "+gitDir) {
			entries = nil
		}
	}
	if len(entries) > 0 || resolve("/", path) != path {
		return errors.New("something else has taken its place")
	}
	if err := os.MkdirAll(gitDir, 0o777); err != nil {
		return err
	}
	// HEAD is last, since locate takes a Git directory for whole once that is there.
	for _, file := range [][2]string{{dotGit, "gitdir: " + gitDir}, {gitDir + "/gitdir", dotGit}, {gitDir + "/commondir", "../.."}} {
		if err := errors.Join(os.WriteFile(file[0], []byte(file[1]+"\n"), 0o666), durable.Sync(file[0])); err != nil {
			return err
		}
	}
	for _, dir := range []string{path, filepath.Dir(path), gitDir, filepath.Dir(gitDir), r.Common} {
		if err := durable.Sync(dir); err != nil {
			return err
		}
	}
	return durable.WritePublic(gitDir+"/HEAD", []byte("ref: "+ref+"\n"))
}
