// Package gitrepo learns how a workspace uses Git by reading files, and writes a new worktree's pointers. It never runs Git.
//
// A workspace may be a download, or a directory that an earlier step made, so a pointer
// to a Git directory elsewhere counts only if that directory points back.
package gitrepo

import (
	"bufio"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/gitconfig"
	"cordon/internal/gitindex"
	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
)

const maxSubmodules = 4096

// Repo is one work tree and its Git directory. Its paths are canonical.
type Repo struct {
	WorkTree string
	GitDir   string
	Common   string // GitDir, unless this is a linked worktree
	// Config is the repository's own configuration, with the includes that lie in the workspace or in Common.
	Config   []gitconfig.Entry
	Sources  []string // the file that each entry of Config comes from
	HashSize int
	// Filters names the content filters that are defined elsewhere. HooksPath is core.hooksPath, wherever it is set.
	Filters   []string
	HooksPath string
}

// Layout is everything about a workspace that the host's Git reads or executes.
type Layout struct {
	Root  string
	Repos []*Repo // the workspace's repository and then its submodules; none outside Git

	DotGits  []string // each work tree's .git, whether or not it exists
	Executed []string // hooks and included configuration files, wherever they lie
	Configs  []string // files in the Git directories that may hold credentials
	Included []string // configuration files among the workspace's own
	Identity []gitconfig.Entry
	Ignore   []byte // the user's own patterns of files to ignore
	Notices  []string

	cacheDir string
}

// Discover reads the layout of the workspace at the canonical path root. cacheDir keeps what it learns from a large index.
func Discover(root, cacheDir string) (*Layout, error) {
	l := &Layout{Root: root, cacheDir: cacheDir}
	if err := l.add(root); err != nil {
		return nil, err
	}
	if len(l.Repos) > 0 {
		return l, nil
	}
	// A part of a repository gets none of its Git directory, but may hold its hooks.
	for top := filepath.Dir(root); top != "/"; top = filepath.Dir(top) {
		outer := &Layout{Root: top}
		if repo := outer.locate(top); repo != nil {
			err := outer.configure(repo)
			l.Executed, l.Included, l.Identity, l.Ignore = outer.Executed, outer.Included, outer.Identity, outer.Ignore
			return l, err
		}
	}
	user, err := l.userConfig(&Repo{WorkTree: root, GitDir: filepath.Join(root, ".git")})
	l.Identity, l.Ignore = identity(user), ignoreFile(user)
	return l, err
}

func (l *Layout) add(workTree string) error {
	dotGit := filepath.Join(workTree, ".git")
	if slices.Contains(l.DotGits, dotGit) {
		return nil
	}
	if len(l.DotGits) > maxSubmodules {
		return fmt.Errorf("the repository has more than %d submodules; name a smaller part with --workspace", maxSubmodules)
	}
	l.DotGits = append(l.DotGits, dotGit)
	repo := l.locate(workTree)
	if repo == nil || slices.ContainsFunc(l.Repos, func(r *Repo) bool { return r.Common == repo.Common }) {
		return nil
	}
	if err := l.configure(repo); err != nil {
		return err
	}
	l.Repos = append(l.Repos, repo)
	for _, sub := range l.submodules(repo) {
		if err := l.add(sub); err != nil {
			return err
		}
	}
	return nil
}

// locate returns nil if workTree has no Git directory that a step may see.
func (l *Layout) locate(workTree string) *Repo {
	gitDir := resolve(workTree, ".git")
	if pointer, ok := strings.CutPrefix(readLine(gitDir), "gitdir: "); ok {
		gitDir = resolve(workTree, pointer)
	}
	if _, err := os.Lstat(filepath.Join(gitDir, "HEAD")); err != nil || linkpath.Within(gitDir, workTree) {
		return nil
	}
	repo := &Repo{WorkTree: workTree, GitDir: gitDir, Common: gitDir}
	ours := l.holds(gitDir) || workTreeOf(gitDir) == workTree
	if common := readLine(filepath.Join(gitDir, "commondir")); common != "" {
		repo.Common = resolve(gitDir, common)
		ours = filepath.Dir(gitDir) == filepath.Join(repo.Common, "worktrees") &&
			(l.holds(repo.Common) || resolve(gitDir, readLine(filepath.Join(gitDir, "gitdir"))) == filepath.Join(workTree, ".git"))
	}
	if !ours {
		l.Notices = append(l.Notices, fmt.Sprintf("the Git directory %s does not name %s as its work tree, so steps do not see it; "+
			"if it is this project's, run `git worktree repair` or `git config core.worktree \"$PWD\"` there", repo.Common, workTree))
		return nil
	}
	return repo
}

// holds reports whether steps see path already.
func (l *Layout) holds(path string) bool {
	return linkpath.Within(l.Root, path) || slices.ContainsFunc(l.Repos, func(r *Repo) bool { return linkpath.Within(r.Common, path) })
}

func workTreeOf(gitDir string) string {
	entries, _ := readConfig(filepath.Join(gitDir, "config")) // a broken one vouches for nothing
	if dir := gitconfig.Last(entries, "core.worktree"); dir != "" {
		return resolve(gitDir, dir)
	}
	return ""
}

// Tracked returns those of names, at the top of the workspace, that its repository tracks.
// Whatever keeps it from knowing counts as untracked.
func (l *Layout) Tracked(names []string) map[string]bool {
	tracked := map[string]bool{}
	if len(names) == 0 || len(l.Repos) == 0 {
		return tracked
	}
	f, err := rootfile.OpenPath(filepath.Join(l.Repos[0].GitDir, "index"))
	if err != nil {
		return tracked
	}
	defer f.Close()
	last := slices.Max(names)
	_ = gitindex.Scan(bufio.NewReader(f), l.Repos[0].HashSize, func(e gitindex.Entry) bool {
		if slices.Contains(names, e.Path) {
			tracked[e.Path] = true
		}
		return e.Path < last // the index is sorted, and these names come early
	})
	return tracked
}

func hashSize(config []gitconfig.Entry) int {
	if gitconfig.Last(config, "extensions.objectformat") == "sha256" {
		return sha256.Size
	}
	return sha1.Size
}

// resolve makes path canonical, taking a relative one from dir. It returns "" if it cannot.
func resolve(dir, path string) string {
	resolved, _, _ := linkpath.Resolve(absolute(dir, path))
	return resolved
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

func readLine(name string) string {
	data, _ := rootfile.ReadPath(name, 1<<16)
	return strings.TrimRight(string(data), "\r\n")
}
