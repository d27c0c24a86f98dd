package snapshot

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"cordon/internal/linkpath"
)

// maxSubdirs bounds the look at a workspace's first level, and maxListing the entries read to find them.
const (
	maxSubdirs = 64
	maxListing = 4096
)

// evidence pairs a program with the files that show a project uses it.
var evidence = []struct{ program, files string }{
	{"go", "go.mod go.work"},
	{"python3", "pyproject.toml setup.py setup.cfg requirements.txt requirements-dev.txt Pipfile tox.ini pytest.ini .python-version *.py"},
	{"node", "package.json .nvmrc .node-version *.mjs"},
	{"yarn", "yarn.lock"},
	{"pnpm", "pnpm-lock.yaml"},
	{"uv", "uv.lock"},
	{"cargo", "Cargo.toml"},
	{"cc", "CMakeLists.txt meson.build configure.ac *.c *.cc *.cpp *.cxx"},
	{"make", "Makefile makefile GNUmakefile CMakeLists.txt configure.ac"},
	{"cmake", "CMakeLists.txt"},
	{"meson", "meson.build"},
	{"ninja", "build.ninja meson.build CMakeLists.txt"},
}

// Detect returns the toolchains that the workspace evidently uses and this machine has.
// It lists cwd, its ancestors in the workspace and a few first-level directories, and walks no tree.
func Detect(workspace, cwd string) Recipe { return detect(newHost(workspace, cwd, "", nil)) }

func detect(h *host) Recipe {
	p := &plan{host: h, loader: newLoader(h)}
	recipe := Recipe{Virtualenv: len(p.virtualenvs()) > 0}
	var names []string
	for _, dir := range h.projectDirs() {
		for _, e := range listing(dir) {
			// A stray script in a subdirectory does not make a project, but a test does.
			if dir != h.workspace && !linkpath.Within(dir, h.cwd) && matches(e.Name(), "*.py", "*.mjs") &&
				!matches(e.Name(), "setup.py", "conftest.py", "test_*.py", "*_test.py") {
				continue
			}
			names = append(names, e.Name())
		}
	}
	for _, e := range evidence {
		patterns := strings.Fields(e.files)
		if !slices.ContainsFunc(names, func(name string) bool { return matches(name, patterns...) }) {
			continue
		}
		choices := alternatives(e.program)
		if e.program == "python3" && recipe.Virtualenv {
			choices = h.outsideVirtualenv()
		}
		if i := slices.IndexFunc(choices, p.usable); i >= 0 {
			recipe.Programs = append(recipe.Programs, choices[i])
		}
	}
	return recipe
}

// outsideVirtualenv names the active virtualenv's Python if steps cannot see it in the workspace.
func (h *host) outsideVirtualenv() []string {
	if dir := h.vars["VIRTUAL_ENV"]; dir != "" && slices.Contains(h.path, filepath.Join(dir, "bin")) {
		return []string{"python3"}
	}
	return nil
}

// usable reports whether naming the program would work.
func (p *plan) usable(name string) bool {
	at, err := p.locate(name)
	if err != nil {
		return false
	}
	actual, _, err := p.reach(at.path)
	if err == nil && filepath.Base(p.packageRoot(actual)) == "corepack" {
		_, err = p.corepackScript(name)
	}
	return err == nil
}

// projectDirs lists where the workspace's projects can start, nearest to the current directory first.
func (h *host) projectDirs() []string {
	if h.workspace == "" {
		return nil
	}
	dirs := slices.DeleteFunc(h.upward(), func(dir string) bool { return !h.inWorkspace(dir) })
	if len(dirs) == 0 {
		dirs = []string{h.workspace}
	}
	limit := len(dirs) + maxSubdirs
	for _, e := range listing(h.workspace) {
		dir := filepath.Join(h.workspace, e.Name())
		if e.IsDir() && len(dirs) < limit && !slices.Contains(dirs, dir) &&
			!matches(e.Name(), ".*", "node_modules", "vendor", "third_party", "testdata", "venv", "doc", "docs", "example*") {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// markers are looked up by name in a directory too large to list.
func markers(dir string) (entries []os.DirEntry) {
	for _, e := range evidence {
		for _, name := range strings.Fields(e.files) {
			if info, err := os.Lstat(filepath.Join(dir, name)); err == nil {
				entries = append(entries, fs.FileInfoToDirEntry(info))
			}
		}
	}
	return entries
}

// listing returns a bounded number of a directory's entries, sorted.
func listing(dir string) []os.DirEntry {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	entries, _ := f.ReadDir(maxListing)
	if len(entries) == maxListing {
		entries = append(entries, markers(dir)...)
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}
