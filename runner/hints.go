package runner

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cordon/internal/gitrepo"
	"cordon/internal/gitstep"
	"cordon/internal/journal"
	"cordon/internal/linkpath"
	"cordon/internal/termtext"
	"cordon/internal/workspace"
)

// hintWindow is how much of the end of a failed command's output is searched for a cause that is Cordon's.
const hintWindow = 16 << 10

// cause is a failure that the sandbox seems to have brought about, with its finding and what to do.
type cause struct {
	journal.Finding
	advice string
}

var notFound = journal.Finding{Tag: journal.TagMissingDependency, Basis: journal.Fact, Reason: "a program that it needs is not there"}

// seen is a cause that only the output's words point to.
func seen(tag journal.Tag, reason, advice string) cause {
	return cause{journal.Finding{Tag: tag, Basis: journal.Keyword, Reason: "its output shows " + reason}, advice}
}

// hint explains a failure that the sandbox caused, or returns the zero cause.
func (b *Box) hint(output string) cause {
	lower := strings.ToLower(output)
	has := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(lower, phrase) })
	}
	switch readOnly, git := has("read-only file system", "erofs"), b.gitHint(output); {
	case has("disabled by goproxy=off", "enotcached", "no matching distribution found", "network connectivity is disabled", "--offline", "offline mode") ||
		readOnly && has("/run/cordon/deps"):
		return seen(journal.TagMissingDependency, "a package that is not available offline",
			"steps have no network; run `cordon deps` to fetch what the lockfiles name (for Rust, `cargo fetch`), and steps will find it")
	case has("network is unreachable", "enetunreach", "could not resolve host", "name resolution", "eai_again", "[::1]:53", "cannot run ssh"):
		return seen(journal.TagBlockedTool, "an attempt to use the network",
			"steps have no network; run `cordon deps` for packages that a lockfile names, and fetch anything else into the workspace outside Cordon")
	case has("error: failed to spawn: "):
		return seen(journal.TagMissingDependency, "a program that uv has not installed",
			"in a step `uv run` installs nothing; first run `cordon deps` and `cordon run -- uv sync`")
	case readOnly && b.readOnly && b.runner.confined == nil:
		return seen(journal.TagBlockedTool, "a write to a read-only workspace",
			"this step has a read-only workspace")
	case git.advice != "":
		return git
	case has("device or resource busy"):
		return seen(journal.TagProtectedArtifact, "an attempt to move or remove a protected path",
			"a step cannot move or remove a protected file, a submodule, or a directory above one; do that outside Cordon")
	case has("replacement directory ..", "objects/info/alternates"):
		return seen(journal.TagMissingDependency, "a need for files outside the workspace",
			"a step sees nothing outside the workspace; add the directory that it needs to execution.read_only_mounts")
	case has("operation not permitted") && has("chmod", "permissions", "change mode"):
		return seen(journal.TagBlockedTool, "an attempt to set a setuid or setgid bit",
			"a step cannot set a setuid or setgid bit, nor keep a directory's in a chmod")
	case readOnly:
		return seen(journal.TagBlockedTool, "a write to a read-only place",
			"a step can write only to the workspace, /tmp and its home, and not to files that your tools execute or that policy protects")
	}
	if !has("not found", "no such file") {
		return cause{}
	}
	// As bash, dash, env, make and Go's os/exec put it.
	for _, pattern := range []string{
		`([\w.+-]+): (?:command )?not found\r?\n`, `env: ['‘]?([\w.+-]+)['’]?: No such file`, `make(?:\[\d+\])?: ([\w.+-]+): No such file`,
		`"([\w.+-]+)": executable file not found`,
	} {
		if match := regexp.MustCompile(pattern).FindStringSubmatch(output); match != nil && onHost(match[1]) && !b.imageHas(match[1]) {
			return cause{notFound, b.missingProgram(match[1])}
		}
	}
	return cause{}
}

// gitHint explains a write to Git's directory. A script often goes on after one, and succeeds.
func (b *Box) gitHint(output string) cause {
	if b.runner.confined != nil {
		return b.roleHint(output)
	} else if b.git != nil || b.stage != nil && b.runner.call == nil || b.readOnly {
		return cause{}
	}
	for line := range strings.Lines(strings.ToLower(output)) {
		if strings.Contains(line, "read-only file system") &&
			(strings.Contains(line, ".git") || strings.Contains(line, "error: unable to create temporary file")) {
			if strings.Contains(line, "config file") {
				return seen(journal.TagProtectedArtifact, "a write to Git's directory",
					"Git's directory is read-only, and even --git publishes no configuration; set Git and its hooks up outside Cordon")
			}
			advice := "use `cordon git ...` or `cordon run --git -- ...`"
			if b.runner.call != nil {
				advice = "only a command that names git itself can write it"
			}
			return seen(journal.TagProtectedArtifact, "a write to Git's directory", "Git's directory is read-only in an ordinary step; "+advice)
		}
	}
	return cause{}
}

func onHost(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

// missingProgram says what to do about a program, interpreter or link target that the box lacks.
func (b *Box) missingProgram(name string) string {
	path := name
	if !filepath.IsAbs(name) {
		path = filepath.Join(b.Workspace.Dir, name)
	}
	for _, dir := range []string{".venv/bin/", "venv/bin/", "node_modules/.bin/"} {
		if _, err := os.Lstat(filepath.Join(b.Workspace.Dir, dir, name)); err == nil && name != "" && !strings.Contains(name, "/") {
			return fmt.Sprintf("%s is not on the step's PATH; run %s, or put that directory on your PATH", name, termtext.Word(dir+name))
		}
	}
	forShell := !strings.Contains(name, "/") && (strings.ContainsAny(name, " =") || slices.Contains([]string{"", "cd", "export", "source", "."}, name))
	switch word := termtext.Word(name); {
	case forShell && b.verifier:
		return fmt.Sprintf(`%s is not a program; a check takes its directory from cwd, a variable from ["env", "NAME=VALUE", ...], and shell commands from a script`, word)
	case forShell:
		return fmt.Sprintf("%s is not a program; for a shell command use `cordon run -- sh -c SCRIPT`, and for a variable -e NAME=VALUE", word)
	case strings.HasSuffix(name, "\r"):
		return fmt.Sprintf("the interpreter %s does not exist: the script has CRLF line ends; convert it to LF", name)
	case strings.Contains(name, "/") && linkpath.Within(b.Workspace.Root, path):
		if _, err := os.Stat(path); err == nil {
			return fmt.Sprintf("%s needs a loader that the image lacks; rebuild it in a step", name)
		}
		return name + ": no such file"
	case b.Policy.ImageFixed():
		return fmt.Sprintf("%s is not in the image, which managed policy fixes; ask your administrator to add it", name)
	case !onHost(name):
		return fmt.Sprintf("%s is neither in the image nor on this machine; install it, then run: cordon image snapshot --add %s", name, word)
	case !b.image.Snapshot:
		return fmt.Sprintf("%s is not in this image, which is no snapshot; to use this machine's programs instead, run: cordon image snapshot --use %s", name, word)
	default:
		return fmt.Sprintf("%s is not in the image; to add it, run: cordon image snapshot --add %s", name, word)
	}
}

// versionsNotice says that the pinned snapshot may hold other versions than the workspace now asks for.
func (b *Box) versionsNotice() string {
	if pinned := cmp.Or(b.State.Image, b.State.AutoImage); !b.image.Snapshot || pinned != b.image.Digest ||
		b.State.Versions == workspace.Versions(b.Workspace.Root) {
		return ""
	}
	return "a version file such as .python-version has changed since the image was made; to follow it, run: cordon image snapshot --add"
}

// hooksNotice says that a Git step will go without hooks that Git would run outside.
func (b *Box) hooksNotice(layout *gitrepo.Layout) string {
	if b.access == gitstep.NotGit || b.readOnly || len(layout.Repos) == 0 || !filepath.IsAbs(layout.Repos[0].HooksPath) {
		return ""
	}
	repo := layout.Repos[0]
	dir, _, _ := linkpath.Resolve(repo.HooksPath)
	mounted := func(mount string) bool { return linkpath.Within(mount, dir) }
	if hooks, _ := os.ReadDir(dir); len(hooks) == 0 || mounted(b.Workspace.Root) || mounted(repo.Common) ||
		slices.ContainsFunc(b.Policy.Execution.ReadOnlyMounts, mounted) {
		return ""
	}
	return fmt.Sprintf("the hooks in %s are outside the workspace and do not run; add that directory to execution.read_only_mounts", dir)
}
