// Package gitstep lets a step use Git without letting it near the real Git directory.
//
// Mounts cannot protect a writable Git directory: one new file redirects Git to another
// configuration. So the step works on a private copy, and afterwards only data is published:
// objects, the index, logs, refs, the state of a merge or rebase, and branch tracking.
package gitstep

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"cordon/internal/durable"
	"cordon/internal/flat"
	"cordon/internal/gitconfig"
	"cordon/internal/gitindex"
	"cordon/internal/gitrepo"
	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
	"cordon/sandbox"
)

const (
	objectsMount = "/run/cordon/git/objects-"
	alternates   = "objects/info/alternates"
	manifestName = "git-step"
	version      = 1
)

// Step is the private Git directories of one step.
type Step struct {
	dir    string // the step's scratch directory
	root   string
	access Access
	user   sandbox.User
	repos  []*repo
}

// repo is one repository and its private copy.
type repo struct {
	origin
	dir       string // holds the private copy, and later the checked objects
	private   string
	checkout  string // where the step's work tree is on the host: WorkTree, unless it is staged
	config    []gitconfig.Entry
	sources   []string // of config
	filters   []string
	hooksPath string
	base      tree // the real directory at the start
	given     tree // what the step got
	index     []gitindex.Entry
	owner     gitindex.Owner
	hidden    []string // relative to the work tree
}

// origin is what it takes to rescue a repository's commits after the step's owner has died.
type origin struct {
	WorkTree, Common string
	Own              string // the work tree's Git directory within Common, with a final slash, or ""
	HashSize         int
	Refs             refs
	Stash            []string
}

// manifest is stored after one byte that gives its version.
type manifest struct {
	Image string
	Repos []origin
}

func newRepo(stepDir string, i int, o origin) *repo {
	dir := filepath.Join(stepDir, strconv.Itoa(i))
	return &repo{origin: o, dir: dir, private: filepath.Join(dir, "private"), checkout: o.WorkTree}
}

// readReal reads a file of the real Git directory. That may come from a download, so no link leads out of it.
func (r *repo) readReal(name string, limit int64) ([]byte, error) {
	root, err := os.OpenRoot(r.Common)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return rootfile.Read(root, name, limit)
}

// Begin reads the workspace's repositories. dir is an empty scratch directory outside every box.
func Begin(dir string, layout *gitrepo.Layout, access Access, user sandbox.User) (*Step, error) {
	s := &Step{dir: dir, root: layout.Root, access: access, user: user}
	for i, actual := range layout.Repos {
		r := newRepo(dir, i, origin{WorkTree: actual.WorkTree, Common: actual.Common, HashSize: actual.HashSize})
		r.config, r.sources, r.filters, r.hooksPath = actual.Config, actual.Sources, actual.Filters, actual.HooksPath
		if actual.GitDir != actual.Common {
			r.Own = actual.GitDir[len(actual.Common)+1:] + "/"
		}
		if err := r.read(access); err != nil {
			return nil, fmt.Errorf("prepare a Git step in %s: %w", r.WorkTree, err)
		}
		s.repos = append(s.repos, r)
	}
	return s, nil
}

func (r *repo) read(access Access) (err error) {
	if storage := gitconfig.Last(r.config, "extensions.refstorage"); storage != "" && storage != "files" && access != Reads {
		return errors.New("refs in the reftable format cannot be published; convert them with `git refs migrate --ref-format=files`")
	}
	if r.base, _, err = readTree(r.Common, r.Own); err != nil {
		return err
	}
	r.Refs, r.Stash = r.base.refs(r.Own), logged(r.base["logs/refs/stash"].data, r.HashSize)
	if r.index, err = gitindex.Parse(r.base[r.Own+"index"].data, r.HashSize); err != nil {
		return err
	}
	r.owner, err = ownerOf(r.WorkTree)
	return err
}

// Tracked reports whether Git tracks the absolute path, or something below it.
func (s *Step) Tracked(path string) bool {
	for _, r := range s.repos {
		if name, ok := r.relative(path); ok && (r.find(name, name+"\x00") || r.find(name+"/", name+"0")) {
			return true
		}
	}
	return false
}

// find reports whether an entry's path lies from low up to, but not including, high.
func (r *repo) find(low, high string) bool {
	i, _ := slices.BinarySearchFunc(r.index, low, func(e gitindex.Entry, name string) int { return strings.Compare(e.Path, name) })
	return i < len(r.index) && r.index[i].Path < high
}

func (r *repo) relative(path string) (string, bool) { return strings.CutPrefix(path, r.WorkTree+"/") }

func (r *repo) relatives(paths []string) (names []string) {
	for _, path := range paths {
		if name, ok := r.relative(path); ok {
			names = append(names, name)
		}
	}
	return names
}

func (r *repo) isStaged() bool { return r.checkout != r.WorkTree }

// openFiles opens the step's work tree. In a stage the step may have removed it, or put a link in its place.
func (r *repo) openFiles() (*os.Root, error) {
	if resolved, _, _ := linkpath.Resolve(r.checkout); r.isStaged() {
		if info, err := os.Lstat(r.checkout); err != nil || !info.IsDir() || resolved != r.checkout {
			empty := filepath.Join(r.dir, "nothing")
			_ = os.Mkdir(empty, 0o700) // opening it reports a failure
			return os.OpenRoot(empty)
		}
	}
	return os.OpenRoot(r.checkout)
}

func withinAny(dirs []string, name string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return linkpath.Within(dir, name) })
}

// Prepare writes the private directories and returns their mounts. hidden lists the paths that
// read as empty, which Git must not take for changes. Git also ignores the untracked files
// among ignored. image is recorded for Rescue.
func (s *Step) Prepare(hidden, ignored []string, image string, readOnly bool) (mounts []sandbox.Mount, err error) {
	m := manifest{Image: image}
	for i, r := range s.repos {
		r.hidden = r.relatives(hidden)
		if err := s.prepare(r, i, hidden, r.relatives(slices.Concat(hidden, ignored)), nil); err != nil {
			return nil, err
		}
		m.Repos = append(m.Repos, r.origin)
		mounts = append(mounts, r.mounts(i, readOnly && s.access != Reads, true)...)
		// Git rewrites a submodule's pointer as it checks out, so the step gets a copy to spoil.
		dotGit := r.WorkTree + "/.git"
		if info, err := os.Lstat(dotGit); err == nil && info.Mode().IsRegular() && !readOnly {
			pointer, err := rootfile.ReadPath(dotGit, 1<<20)
			if err != nil {
				return nil, err
			}
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.Content, Target: dotGit, Data: pointer, Watched: true})
		}
	}
	if s.access == Reads || readOnly {
		return mounts, nil
	}
	data, err := flat.Append([]byte{version}, m)
	if err == nil {
		err = os.WriteFile(filepath.Join(s.dir, manifestName), data, 0o600)
	}
	return mounts, durable.Explain(err)
}

// mounts shows the private directory of the step's i-th repository, and the objects that it borrows.
func (r *repo) mounts(i int, readOnly, watched bool) []sandbox.Mount {
	return []sandbox.Mount{
		{Kind: sandbox.Bind, Source: r.private, Target: r.Common, ReadOnly: readOnly, Watched: watched},
		{Kind: sandbox.Bind, Source: r.Common + "/objects", Target: objectsMount + strconv.Itoa(i), ReadOnly: true},
	}
}

func (r *repo) borrow(i int) error {
	return tree{alternates: {data: []byte(objectsMount + strconv.Itoa(i) + "\n")}}.write(r.private)
}

func (s *Step) prepare(r *repo, i int, hidden, ignored []string, stamps Stamps) error {
	r.given = maps.Clone(r.base)
	r.given["config"] = file{data: gitconfig.Encode(s.privateConfig(r, hidden))}
	if len(ignored) > 0 {
		exclude := slices.Clone(r.base["info/exclude"].data)
		for _, name := range ignored {
			exclude = fmt.Appendf(exclude, "\n/%s\n", escapeIgnore(name))
		}
		r.given["info/exclude"] = file{data: exclude}
	}
	inside, entries := gitindex.Owner{uint32(s.user.UID), uint32(s.user.GID)}, slices.Clone(r.index)
	rewrite := inside != r.owner || stamps != nil
	for i := range entries {
		if stamps != nil {
			entries[i].Restamp(stamps(r.WorkTree + "/" + entries[i].Path))
		}
		if entries[i].Reown(r.owner, inside); withinAny(r.hidden, entries[i].Path) {
			entries[i].SetSkipped(true)
			rewrite = true
		}
	}
	if index, ok := r.given[r.Own+"index"]; ok && rewrite {
		index.data = gitindex.Encode(entries, r.HashSize)
		r.given[r.Own+"index"] = index
	}
	dirs := []string{"refs/heads", "refs/tags", "objects/pack"}
	if !r.given["hooks"].link {
		dirs = append(dirs, "hooks")
	}
	for _, other := range s.repos {
		if below, ok := strings.CutPrefix(other.Common, r.Common+"/"); ok {
			dirs = append(dirs, below) // a submodule's mount point
		}
	}
	err := r.given.write(r.private, dirs...)
	if err == nil {
		err = r.borrow(i)
	}
	if err != nil {
		return fmt.Errorf("prepare a Git step in %s: %w", r.WorkTree, durable.Explain(err))
	}
	return nil
}

func (s *Step) privateConfig(r *repo, hidden []string) (entries []gitconfig.Entry) {
	for i, e := range r.config {
		if !withinAny(hidden, r.sources[i]) {
			entries = append(entries, e)
		}
	}
	entries = slices.DeleteFunc(gitconfig.WithoutCredentials(entries), func(e gitconfig.Entry) bool {
		return e.Key() == "extensions.worktreeconfig" || // that file's settings are among these
			s.access == Reads && e.Section == "diff" && oneOf(e.Name, "external command textconv")
	})
	for _, setting := range []string{
		"core..fsmonitor.false", "core..splitindex.false", "core..untrackedcache.false",
		"gc..auto.0", "maintenance..auto.false", "sparse..expectfilesoutsideofpatterns.true",
	} {
		part := strings.Split(setting, ".")
		entries = append(entries, gitconfig.Entry{Section: part[0], Subsection: part[1], Name: part[2], Value: part[3]})
	}
	// A filter of the user's is not in the box. Git must fail rather than store what it would have changed.
	for _, name := range r.filters {
		if s.access != Reads {
			entries = append(entries, gitconfig.Entry{Section: "filter", Subsection: name, Name: "required", Value: "true"})
		}
	}
	if r.hooksPath != "" {
		entries = append(entries, gitconfig.Entry{Section: "core", Name: "hookspath", Value: r.hooksPath})
	}
	return entries
}

func ownerOf(dir string) (gitindex.Owner, error) {
	var st syscall.Stat_t
	err := syscall.Stat(dir, &st)
	return gitindex.Owner{st.Uid, st.Gid}, err
}
