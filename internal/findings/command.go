package findings

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"cordon/internal/journal"
	"cordon/policy"
)

// purpose is what a command seems to be for. Of several in a script, the greatest counts.
type purpose int

const (
	looking   purpose = iota + 1 // for files, and no more
	other                        // nothing that is known
	buildTool                    // a build tool's other work, such as cleaning up
	building
	checking // tests and linters
)

// Each list is words with spaces around them, so that a step pays for no table.
const (
	checkWords    = " test tests lint typecheck vet check clippy "
	buildWords    = " build compile "
	checkPrograms = " pytest py.test unittest ctest jest vitest mocha tox nox rspec phpunit bats eslint ruff flake8 pylint mypy pyright shellcheck "
	compilers     = " cc c++ gcc g++ clang clang++ rustc javac tsc "
	buildTools    = " make gmake cmake ninja cargo gradle gradlew mvn mvnw bazel meson "
	launchers     = " go npm pnpm yarn bun deno npx uv uvx poetry python node dotnet just sh bash "
	lookers       = " test [ ls stat "
)

func in(list, word string) bool {
	return !strings.Contains(word, " ") && strings.Contains(list, " "+word+" ")
}

func purposeOf(args []string) (p purpose) {
	const mostWords = 64 // what a tool is to do comes first, and a chain of launchers is read again at each link
	for _, command := range policy.Commands(args) {
		p = max(p, commandPurpose(command[:min(len(command), mostWords)]))
	}
	return p
}

// commandPurpose reads a program's name, and what a known tool is told to do. No other argument counts: `rm -r build` builds nothing.
func commandPurpose(command []string) purpose {
	program, args := strings.TrimRight(path.Base(command[0]), "-0123456789."), command[1:]
	switch {
	case in(lookers, program):
		return looking
	case slices.ContainsFunc(args, func(arg string) bool { return in(" --version --help -h --dry-run --collect-only ", arg) }):
		return other
	case in(buildTools, program):
		return toolPurpose(program, operands(args))
	case !in(launchers, program):
		return namePurpose(program)
	}
	words := operands(args)
	if program != "go" && len(words) > 0 && in(" run run-script exec ", words[0]) {
		words = words[1:]
	}
	switch {
	case len(words) == 0:
		return other
	case in(launchers+buildTools, words[0]):
		return commandPurpose(words)
	}
	return namePurpose(path.Base(words[0]))
}

func toolPurpose(program string, targets []string) purpose {
	switch {
	case len(targets) == 0 && in(" make gmake ninja ", program):
		return building
	case program == "cargo" || program == "cmake": // the first word is a subcommand
		targets = targets[:min(1, len(targets))]
	}
	p := buildTool
	for _, target := range targets {
		if p = max(p, namePurpose(target)); target == "all" {
			p = max(p, building)
		}
	}
	return p
}

// operands leaves out options, their common values, and variables.
func operands(args []string) (words []string) {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case in(" -C -f -c -B -S --prefix --directory ", arg):
			i++
		case arg == "--test" || arg == "--build", !strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") && strings.Trim(arg, "0123456789") != "":
			words = append(words, arg)
		}
	}
	return words
}

// namePurpose matches whole words of a name, as in run_tests.sh or test:unit.
func namePurpose(name string) purpose {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) })
	has := func(list string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return in(list, word) })
	}
	switch {
	case in(checkPrograms, name) || has(checkWords):
		return checking
	case in(compilers, name) || has(buildWords):
		return building
	}
	return other
}

// declaredPurpose is what the catalog's tags say of a check, which may be nil.
func declaredPurpose(c *journal.Check) (p purpose) {
	if c != nil {
		for _, tag := range c.Tags {
			p = max(p, namePurpose(tag))
		}
	}
	return p
}
