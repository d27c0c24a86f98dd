package snapshot

import (
	"path/filepath"
	"slices"
	"strings"
)

// companions pairs programs with the rest of what a first run brings to a project that uses them.
// A language's own planner brings its whole installation, so only what that would miss is here.
var companions = []struct{ programs, bring string }{
	{"cmake ctest cpack ccmake", "cmake ctest make ninja cc"},
	{"meson", "ninja cc"},
	{"cpp gcov gcc-ar gcc-ranlib", "cc"},
	{"clippy-driver", "cargo"},
	{"uvx", "uv"},
}

// withCompanions plans a program that the recipe names, and those of its companions that this machine has.
func (g *group) withCompanions(at location) error {
	if err := g.program(at); err != nil {
		return err
	}
	for _, c := range companions {
		if !slices.Contains(strings.Fields(c.programs), filepath.Base(at.path)) {
			continue
		}
		for _, name := range strings.Fields(c.bring) {
			// An installation that is not on PATH has its own.
			if beside := filepath.Join(filepath.Dir(at.path), name); at.rank == offPath && isExecutable(beside) {
				_ = g.program(location{path: beside, rank: offPath})
			} else if choices := alternatives(name); slices.ContainsFunc(choices, g.usable) {
				g.tools(choices[slices.IndexFunc(choices, g.usable)])
			}
		}
	}
	return nil
}

// alternatives lists the names under which a machine may have a program, best first.
func alternatives(program string) []string {
	switch program {
	case "python3":
		return []string{program, "python"}
	case "cc":
		return []string{program, "gcc", "clang"}
	}
	return []string{program}
}
