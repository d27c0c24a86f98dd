package discover

import (
	"encoding/json"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
)

// goModule never takes in what is below, since ./... stops at another module.
func goModule(s *site) bool {
	if s.has("go.mod") {
		s.propose("go-test", "go.mod", "Run the Go tests", "go test", "go", "test", "./...")
		s.propose("go-vet", "go.mod", "Vet the Go packages", "go lint", "go", "vet", "./...")
	}
	if s.dir != "." {
		return false
	}
	text, ok := s.read("go.work")
	if !ok {
		return false
	}
	work, err := modfile.ParseWork("go.work", []byte(text), nil)
	if err != nil {
		s.skip("go.work", err)
		return false
	}
	// The go command refuses a module that the work file leaves out.
	for _, use := range work.Use {
		if s.dir = path.Clean(use.Path); s.dir != "." && !path.IsAbs(s.dir) {
			goModule(s)
		}
	}
	return true
}

func cargo(s *site) bool {
	text, ok := s.read("Cargo.toml")
	if !ok {
		return false
	}
	command := []string{"cargo", "test"}
	if regexp.MustCompile(`(?m)^\s*\[workspace[\].]`).MatchString(text) {
		command = append(command, "--workspace")
	}
	s.propose("cargo-test", "Cargo.toml", "Run the Rust tests", "rust test", command...)
	return true
}

func packageScripts(s *site) bool {
	text, ok := s.read("package.json")
	if !ok {
		return false
	}
	var manifest struct {
		PackageManager string
		Scripts        map[string]any
	}
	if err := json.Unmarshal([]byte(text), &manifest); err != nil {
		s.skip("package.json", err)
		return false
	}
	manager, before := s.packageManager(manifest.PackageManager), len(s.found)
	unfit := regexp.MustCompile(`no test specified|\s--(watch|watchAll|fix|write)(\s|$)`)
	for _, name := range slices.Sorted(maps.Keys(manifest.Scripts)) {
		tag := purpose(name)
		if name == "build" {
			tag = name
		}
		if script, _ := manifest.Scripts[name].(string); tag != "" && script != "" && !strings.HasPrefix(name, "-") && !unfit.MatchString(script) {
			s.propose(manager+"-"+name, "package.json", "Run the package's "+name+" script", "node "+tag, manager, "run", name)
		}
	}
	return len(s.found) > before
}

func (s *site) packageManager(declared string) string {
	if name, _, _ := strings.Cut(declared, "@"); slices.Contains([]string{"npm", "pnpm", "yarn", "bun"}, name) {
		return name
	}
	for _, dir := range []string{s.dir, "."} {
		for _, lock := range [][2]string{{"pnpm-lock.yaml", "pnpm"}, {"yarn.lock", "yarn"}, {"bun.lock", "bun"}, {"bun.lockb", "bun"}, {"package-lock.json", "npm"}} {
			if s.Has(path.Join(dir, lock[0])) {
				return lock[1]
			}
		}
	}
	return "npm"
}

func pytest(s *site) bool {
	source := s.pytestSource()
	if source == "" {
		return false
	}
	// As a module, pytest also finds the packages in the current directory.
	python := []string{"python3"}
	for _, venv := range []string{"../venv", "../.venv", "venv", ".venv"} {
		if s.has(venv+"/pyvenv.cfg") && s.has(venv+"/bin/python") {
			python = []string{venv + "/bin/python"}
		}
	}
	if s.has("uv.lock") {
		python = []string{"uv", "run", "python"}
	}
	s.propose("pytest", source, "Run the Python tests", "python test", append(python, "-m", "pytest")...)
	return true
}

func (s *site) pytestSource() string {
	for _, name := range []string{"pytest.ini", ".pytest.ini", "pytest.toml", "conftest.py"} {
		if s.has(name) {
			return name
		}
	}
	for _, name := range []string{"pyproject.toml", "setup.cfg", "tox.ini", "requirements-dev.txt", "requirements.txt"} {
		if text, _ := s.read(name); strings.Contains(text, "pytest") {
			return name
		}
	}
	for _, dir := range []string{".", "tests", "test"} {
		entries, _ := s.List(path.Join(s.dir, dir))
		if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool {
			name, isPython := strings.CutSuffix(e.Name(), ".py")
			return isPython && (strings.HasPrefix(name, "test_") || strings.HasSuffix(name, "_test") || name == "conftest")
		}); i >= 0 {
			return path.Join(dir, entries[i].Name())
		}
	}
	return ""
}

func makeTargets(s *site) bool {
	for _, name := range []string{"GNUmakefile", "makefile", "Makefile"} { // as make looks for them
		text, ok := s.read(name)
		if !ok {
			continue
		} else if strings.HasPrefix(text, "# CMAKE generated") {
			return true
		}
		for _, target := range targets(text) {
			s.propose("make-"+target, name, "Make the "+target+" target", "make "+purpose(target), "make", target)
		}
		return true
	}
	return false
}

// targets takes only the plain names: a Makefile's test-this and check-that are mostly parts of those.
func targets(makefile string) (found []string) {
	defining := false
	for line := range strings.Lines(strings.NewReplacer("\\\r\n", " ", "\\\n", " ").Replace(makefile)) {
		line, _, _ = strings.Cut(line, "#")
		names, rest, isRule := strings.Cut(line, ":")
		words := strings.Fields(names)
		prerequisites, _, _ := strings.Cut(rest, ";")
		switch {
		case len(words) == 0 || line[0] == '\t':
		case words[0] == "endef":
			defining = false
		case slices.Contains(words[:min(len(words), 2)], "define"):
			defining = true
		case isRule && !defining && !strings.ContainsAny(names, "=(") && !strings.Contains(prerequisites, "="):
			for _, name := range words {
				if slices.Contains(strings.Fields("test tests check lint vet verify typecheck"), name) && !slices.Contains(found, name) {
					found = append(found, name)
				}
			}
		}
	}
	return found
}
