package discover

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

const (
	presetsFile = "CMakePresets.json"
	maxPresets  = 1024
)

type preset struct {
	Name, ConfigurePreset string
	Hidden                bool
	Inherits              any // a name or a list of them
	Generator, BinaryDir  string
	Condition             any
}

func cmake(s *site) bool {
	text, ok := s.read("CMakeLists.txt")
	if !ok || s.cmakePresets() {
		return ok
	}
	// One command configures, builds and tests, so the tests are never those of an earlier build.
	build := []string{"ctest", "--build-and-test", ".", "/tmp/build", "--build-generator", "Unix Makefiles"}
	if regexp.MustCompile(`(?im)^\s*(enable_testing\s*\(|include\s*\(\s*CTest\s*\))`).MatchString(text) {
		s.propose("cmake-test", "CMakeLists.txt", "Build with CMake and run the tests", "cmake test",
			append(build, "--test-command", "ctest", "--output-on-failure", "--no-tests=error")...)
	} else {
		s.propose("cmake-build", "CMakeLists.txt", "Build with CMake", "cmake build", build...)
	}
	return true
}

// cmakePresets proposes each configuration's steps in order, and reports whether there were any.
func (s *site) cmakePresets() bool {
	text, ok := s.read(presetsFile)
	if !ok {
		return false
	}
	var file struct{ ConfigurePresets, BuildPresets, TestPresets []preset }
	if err := json.Unmarshal([]byte(text), &file); err != nil {
		s.skip(presetsFile, err)
		return false
	}
	builds, tests, before := usable(file.BuildPresets), usable(file.TestPresets), len(s.found)
	for _, c := range usable(file.ConfigurePresets) {
		others := func(p preset) bool { return p.ConfigurePreset != c.Name }
		builds, tests := slices.DeleteFunc(slices.Clone(builds), others), slices.DeleteFunc(slices.Clone(tests), others)
		dir := strings.NewReplacer("${sourceDir}", ".", "${presetName}", c.Name).Replace(c.BinaryDir)
		if len(builds) == 0 && (dir == "" || strings.Contains(dir, "$") || len(tests) == 0) {
			continue
		}
		s.propose("cmake-configure-"+c.Name, presetsFile, "Configure the "+c.Name+" preset", "cmake build", "cmake", "--preset", c.Name)
		if len(builds) == 0 {
			s.propose("cmake-build-"+c.Name, presetsFile, "Build the "+c.Name+" preset, once it is configured", "cmake build", "cmake", "--build", dir)
		}
		for _, p := range builds {
			s.propose("cmake-build-"+p.Name, presetsFile, "Build the "+p.Name+" preset, once it is configured", "cmake build", "cmake", "--build", "--preset", p.Name)
		}
		for _, p := range tests {
			s.propose("cmake-test-"+p.Name, presetsFile, "Test the "+p.Name+" preset, once it is built", "cmake test",
				"ctest", "--preset", p.Name, "--output-on-failure", "--no-tests=error")
		}
	}
	return len(s.found) > before
}

// usable returns the visible presets that can run on Linux, with what they inherit.
func usable(presets []preset) (visible []preset) {
	presets = presets[:min(len(presets), maxPresets)]
	named := map[string]*preset{}
	for i := range presets {
		named[presets[i].Name] = &presets[i]
	}
	started := map[*preset]bool{}
	var inherit func(*preset)
	inherit = func(p *preset) {
		started[p] = true
		parents, isList := p.Inherits.([]any)
		if !isList {
			parents = []any{p.Inherits}
		}
		for _, parent := range parents {
			name, _ := parent.(string)
			from := named[name]
			if from == nil {
				continue
			} else if !started[from] {
				inherit(from)
			}
			p.ConfigurePreset, p.Generator, p.BinaryDir = cmp.Or(p.ConfigurePreset, from.ConfigurePreset), cmp.Or(p.Generator, from.Generator), cmp.Or(p.BinaryDir, from.BinaryDir)
			if p.Condition == nil {
				p.Condition = from.Condition
			}
		}
	}
	for i := range presets {
		p := &presets[i]
		if inherit(p); !p.Hidden && p.Name != "" && p.suitsLinux() {
			visible = append(visible, *p)
		}
	}
	return visible
}

// suitsLinux understands the one condition that is common. The user sees the rest in the preview.
func (p *preset) suitsLinux() bool {
	if condition, ok := p.Condition.(map[string]any); ok && condition["lhs"] == "${hostSystemName}" {
		if (condition["rhs"] == "Linux") != (condition["type"] == "equals") {
			return false
		}
	}
	return p.Condition != false && p.Generator != "Xcode" && !strings.HasPrefix(p.Generator, "Visual Studio") && !strings.HasPrefix(p.Generator, "NMake")
}
