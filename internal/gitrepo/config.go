package gitrepo

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"cordon/internal/gitconfig"
	"cordon/internal/linkpath"
	"cordon/internal/rootfile"
)

const (
	maxIncludeDepth = 10 // as in Git
	maxIncludes     = 1000
)

// setting is an entry, and what is known of the file that it came from.
type setting struct {
	gitconfig.Entry
	active bool   // every condition on the way to it holds now
	source string // its file, if that lies in the workspace or the Git directory
}

func readConfig(name string) ([]gitconfig.Entry, error) {
	data, err := rootfile.ReadPath(name, gitconfig.MaxSize)
	if rootfile.Absent(err) || errors.Is(err, fs.ErrPermission) || name == os.DevNull {
		return nil, nil
	}
	var entries []gitconfig.Entry
	if err == nil {
		entries, err = gitconfig.Parse(data)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w; correct it, since it says where Git's hooks are", name, err)
	}
	return entries, nil
}

// loader follows includes for one repository.
type loader struct {
	layout *Layout
	repo   *Repo
	files  int
}

// load reads name with all its includes. One whose condition does not hold today may hold tomorrow.
func (ld *loader) load(name string, active bool, depth int) ([]setting, error) {
	if ld.files++; depth > maxIncludeDepth || ld.files > maxIncludes {
		return nil, fmt.Errorf("read %s: Git's configuration has too many includes; remove the loop", name)
	}
	resolved := resolve("/", name)
	inCommon := ld.repo.Common != "" && linkpath.Within(ld.repo.Common, resolved)
	var source string
	if inCommon {
		source, ld.layout.Configs = resolved, append(ld.layout.Configs, resolved)
	} else if linkpath.Within(ld.layout.Root, resolved) {
		source, ld.layout.Included = resolved, append(ld.layout.Included, resolved)
	}
	if !inCommon || resolved != name {
		ld.layout.Executed = append(ld.layout.Executed, name)
	}
	entries, err := readConfig(name)
	if err != nil {
		return nil, err
	}
	var all []setting
	for _, e := range entries {
		if e.Name != "path" || e.Section != "include" && e.Section != "includeif" {
			all = append(all, setting{e, active, source})
			continue
		}
		holds := active && (e.Section == "include" || ld.condition(e.Subsection, filepath.Dir(resolved)))
		included, err := ld.load(absolute(filepath.Dir(name), expandHome(e.Value)), holds, depth+1)
		if err != nil && holds {
			return nil, err
		}
		all = append(all, included...)
	}
	return all, nil
}

func (ld *loader) condition(condition, configDir string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	match := func(name string) bool { return doublestar.MatchUnvalidated(pattern, name) }
	switch kind {
	case "gitdir", "gitdir/i":
		if rest, ok := strings.CutPrefix(pattern, "./"); ok {
			pattern = configDir + "/" + rest
		} else if pattern = expandHome(pattern); !filepath.IsAbs(pattern) {
			pattern = "/**/" + pattern
		}
		if base, rest := doublestar.SplitPattern(pattern); kind == "gitdir" {
			return match(ld.repo.GitDir) || doublestar.MatchUnvalidated(filepath.Join(resolve("/", base), rest), ld.repo.GitDir)
		}
		return doublestar.MatchUnvalidated(strings.ToLower(pattern), strings.ToLower(ld.repo.GitDir))
	case "onbranch":
		branch, ok := strings.CutPrefix(readLine(filepath.Join(ld.repo.GitDir, "HEAD")), "ref: refs/heads/")
		return ok && match(branch)
	case "hasconfig":
		var ok bool
		pattern, ok = strings.CutPrefix(pattern, "remote.*.url:")
		return ok && slices.ContainsFunc(ld.repo.Config, func(e gitconfig.Entry) bool {
			return e.Section == "remote" && e.Name == "url" && match(e.Value)
		})
	}
	return false
}

func (l *Layout) loadAll(repo *Repo, names ...string) ([]setting, error) {
	ld := loader{layout: l, repo: repo}
	var all []setting
	for _, name := range names {
		if !filepath.IsAbs(name) {
			continue
		}
		settings, err := ld.load(name, true, 0)
		if err != nil {
			return nil, err
		}
		all = append(all, settings...)
	}
	return all, nil
}

func (l *Layout) userConfig(repo *Repo) ([]setting, error) {
	names := []string{userGitDir() + "/config", expandHome("~/.gitconfig")}
	if only, set := os.LookupEnv("GIT_CONFIG_GLOBAL"); set {
		names = []string{only}
	}
	if os.Getenv("GIT_CONFIG_NOSYSTEM") == "" {
		names = slices.Insert(names, 0, cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"))
	}
	return l.loadAll(repo, names...)
}

func (l *Layout) configure(repo *Repo) error {
	local, err := l.loadAll(repo, filepath.Join(repo.Common, "config"), filepath.Join(repo.GitDir, "config.worktree"))
	if err != nil {
		return err
	}
	for _, s := range local {
		// An include from elsewhere could name any file of the user's, and so put it in the box.
		if s.active && s.source != "" {
			repo.Config, repo.Sources = append(repo.Config, s.Entry), append(repo.Sources, s.source)
		}
	}
	repo.HashSize = hashSize(repo.Config)
	user, err := l.userConfig(repo)
	if err != nil {
		return err
	}
	all := append(user, local...)
	if len(l.Repos) == 0 {
		l.Identity, l.Ignore = identity(all), ignoreFile(user)
	}
	l.addHooks(repo, filepath.Join(repo.Common, "hooks"))
	for _, s := range all {
		switch {
		case s.Key() == "core.hookspath" && s.Value != "":
			if l.addHooks(repo, absolute(repo.WorkTree, expandHome(s.Value))); s.active {
				repo.HooksPath = expandHome(s.Value)
			}
		case s.Section == "filter" && s.active && s.source == "" && !slices.Contains(repo.Filters, s.Subsection):
			repo.Filters = append(repo.Filters, s.Subsection)
		case s.Section == "credential" && s.Name == "helper":
			l.addCredentialStore(repo, s.Value)
		}
	}
	l.addConfigs(repo.Common)
	return nil
}

// addCredentialStore finds the file of a helper such as `store --file .git/logins`.
func (l *Layout) addCredentialStore(repo *Repo, helper string) {
	_, file, found := strings.Cut(helper, "--file")
	file = resolve(repo.WorkTree, expandHome(strings.Trim(file, `= '"`)))
	if found && linkpath.Within(repo.Common, file) {
		l.Configs = append(l.Configs, file)
	} else if found && linkpath.Within(l.Root, file) {
		l.Included = append(l.Included, file)
	}
}

// ignoreFile reads the user's global patterns. Without them, a step's `git add` or `git clean` would take private files.
func ignoreFile(user []setting) []byte {
	name := userGitDir() + "/ignore"
	for _, s := range user {
		if s.active && s.Key() == "core.excludesfile" {
			name = expandHome(s.Value)
		}
	}
	patterns, _ := rootfile.ReadPath(name, gitconfig.MaxSize) // Git does not mind its absence either
	return patterns
}

func userGitDir() string {
	return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), expandHome("~/.config")) + "/git"
}

func (l *Layout) addHooks(repo *Repo, dir string) {
	if linkpath.Within(resolve("/", dir), repo.WorkTree) {
		// The hooks lie among the project's own files, which must stay writable.
		for name := range strings.FieldsSeq(hookNames) {
			l.Executed = append(l.Executed, dir+"/"+name)
		}
		return
	}
	l.Executed = append(l.Executed, dir)
	if scripts, ok := strings.CutSuffix(strings.TrimSuffix(dir, "/"), "/_"); ok { // Husky's hooks run the scripts one level up
		l.Executed = append(l.Executed, scripts)
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type() == fs.ModeSymlink { // often to a script that the project tracks
			l.Executed = append(l.Executed, dir+"/"+entry.Name())
		}
	}
}

const hookNames = `applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg
	post-commit pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update
	reference-transaction push-to-checkout pre-auto-gc post-rewrite sendemail-validate fsmonitor-watchman post-index-change`

// addConfigs finds the configuration, its backups and stored credentials in gitDir and in the Git directories below it.
func (l *Layout) addConfigs(gitDir string) {
	entries, _ := os.ReadDir(gitDir)
	for _, entry := range entries {
		switch name := entry.Name(); {
		case name == "modules" || name == "worktrees":
			for _, child := range moduleDirs(filepath.Join(gitDir, name)) {
				l.addConfigs(child)
			}
		case name == "git-crypt", strings.Contains(name, "credential"), strings.HasPrefix(name, "config") && name != "config.lock":
			l.Configs = append(l.Configs, filepath.Join(gitDir, name))
		}
	}
}

func identity(settings []setting) (who []gitconfig.Entry) {
	for _, key := range []string{"user.name", "user.email"} {
		for _, s := range slices.Backward(settings) {
			if s.active && s.Key() == key {
				who = append(who, s.Entry)
				break
			}
		}
	}
	return who
}

func expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok && os.Getenv("HOME") != "" {
		return strings.TrimSuffix(os.Getenv("HOME"), "/") + "/" + rest
	}
	return path
}
