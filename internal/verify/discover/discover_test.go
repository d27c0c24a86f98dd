package discover

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cordon/internal/testenv"
	"cordon/internal/testenv/fixture"
	"cordon/internal/verify/catalog"
	"cordon/internal/verify/tree"
)

type files map[string]string

func (files files) find(t testing.TB, existing ...catalog.Check) Findings {
	dir := testenv.TempDir(t)
	for name, text := range files {
		fixture.Must(t, os.MkdirAll(filepath.Dir(dir+"/"+name), 0o755))
		fixture.Must(t, os.WriteFile(dir+"/"+name, []byte(text), 0o644))
	}
	found, err := Find(tree.Tree{Dir: dir, Hidden: []string{"secret"}}, existing)
	fixture.Must(t, err)
	return found
}

func lines(found Findings) string {
	var lines []string
	for _, p := range found.Proposals {
		lines = append(lines, p.ID+": "+(&catalog.Check{Dir: p.Dir, Command: p.Command}).CommandLine())
	}
	return strings.Join(lines, "; ")
}

const (
	scripts = `{"scripts": {"test": "jest", "test:unit": "jest", "test-unit": "jest", "test:watch": "jest", "lint": "eslint --fix .", "start": "node .", "pretest": "x"}}`
	presets = `{"configurePresets": [
		{"name": "base", "hidden": true, "binaryDir": "${sourceDir}/out/${presetName}", "inherits": "dev"},
		{"name": "windows", "hidden": true, "condition": {"type": "equals", "lhs": "${hostSystemName}", "rhs": "Windows"}},
		{"name": "dev", "inherits": "base"}, {"name": "ci"}, {"name": "msvc", "inherits": ["base", "windows"]}],
		"buildPresets": [{"name": "all", "configurePreset": "ci"}, {"name": "msvc", "configurePreset": "msvc"}],
		"testPresets": [{"name": "dev", "configurePreset": "dev"}]}`
	makefile = ".PHONY: verify\nvet := 1\ntypecheck: X = 1\ndefine rule\ntests:\nendef\nall test: \\\n a\n\tverify: x\n# vet: x\nlint:: ; a=1 x\ntest: b\n"
)

func TestFind(t *testing.T) {
	const ctest = "cmake-test: ctest --build-and-test . /tmp/build --build-generator 'Unix Makefiles' --test-command ctest --output-on-failure '--no-tests=error'"
	for _, c := range []struct {
		files
		want string
	}{
		{files{"README.md": "", "vendor/go.mod": "", "secret/go.mod": "", "a/b/go.mod": ""}, ""},
		{files{"go.mod": "", "My API/go.mod": ""}, "go-test: go test ./...; go-vet: go vet ./...; " +
			"go-test-my-api: cd 'My API' && go test ./...; go-vet-my-api: cd 'My API' && go vet ./..."},
		{files{"go.work": "use (\n./a/b\n../out\n)", "a/b/go.mod": "", "c/go.mod": ""}, "go-test-a-b: cd a/b && go test ./...; go-vet-a-b: cd a/b && go vet ./..."},
		{files{"Cargo.toml": "[workspace]", "member/Cargo.toml": ""}, "cargo-test: cargo test --workspace"},
		{files{"package.json": scripts}, "npm-test: npm run test; npm-test-unit: npm run test-unit; npm-test-unit-2: npm run test:unit"},
		{files{"package.json": `{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}`}, ""},
		{files{"package.json": `{"packageManager": "yarn@4.1.0", "scripts": {"build": "tsc"}}`, "package-lock.json": ""}, "yarn-build: yarn run build"},
		{files{"web/package.json": `{"scripts": {"type-check": "tsc"}}`, "pnpm-lock.yaml": ""}, "pnpm-type-check-web: cd web && pnpm run type-check"},
		{files{"package.json": `{"scripts": {"test": "x"}}`, "bun.lock": ""}, "bun-test: bun run test"},
		{files{"pyproject.toml": "[project]"}, ""},
		{files{"tests/test_a.py": ""}, "pytest: python3 -m pytest"},
		{files{"pytest.ini": "", ".venv/pyvenv.cfg": "", ".venv/bin/python": ""}, "pytest: .venv/bin/python -m pytest"},
		{files{"pyproject.toml": "[tool.pytest.ini_options]", "uv.lock": ""}, "pytest: uv run python -m pytest"},
		{files{"CMakeLists.txt": "include(CTest)\n", "Makefile": "# CMAKE generated file\ntest:\n"}, ctest},
		{files{"CMakeLists.txt": "", "CMakePresets.json": presets}, "cmake-configure-dev: cmake --preset dev; cmake-build-dev: cmake --build ./out/dev; " +
			"cmake-test-dev: ctest --preset dev --output-on-failure '--no-tests=error'; cmake-configure-ci: cmake --preset ci; cmake-build-all: cmake --build --preset all"},
		{files{"Makefile": makefile, "lib/Makefile": "check:\n"}, "make-test: make test; make-lint: make lint"},
	} {
		windows := files{}
		for name, text := range c.files {
			windows[name] = "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")
		}
		for _, files := range []files{c.files, windows} {
			if found := files.find(t); lines(found) != c.want || len(found.Skipped) > 0 {
				t.Errorf("%q:\n got %s\nwant %s\n%v", files, lines(found), c.want, found.Skipped)
			}
		}
	}
}

func TestExistingChecksKeepTheirIDs(t *testing.T) {
	found := files{"go.mod": "", "package.json": "{"}.find(t,
		catalog.Check{ID: "go-test"}, catalog.Check{ID: "go-test-2", Dir: ".", Command: []string{"go", "vet", "./..."}})
	if lines(found) != "go-test-3: go test ./..." || found.Known != 1 || len(found.Skipped) != 1 || !strings.HasPrefix(found.Skipped[0], "package.json: ") {
		t.Errorf("got %+v", found)
	}
}

// FuzzFind checks that whatever the build files hold, the proposals make a valid catalog.
func FuzzFind(f *testing.F) {
	for _, seed := range []string{scripts, presets, makefile, `{"scripts": {"test:\n": "x", "TEST:é": "x"}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		text := catalog.Empty
		found := files{"package.json": content, "CMakeLists.txt": "", "CMakePresets.json": content, "Makefile": content}.find(t)
		for _, p := range found.Proposals[:min(len(found.Proposals), catalog.MaxChecks)] {
			var err error
			text, err = catalog.Add(text, p.Fields())
			fixture.Must(t, err)
		}
		_, err := catalog.Parse([]byte(text))
		fixture.Must(t, err)
	})
}
