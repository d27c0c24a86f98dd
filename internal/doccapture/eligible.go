package doccapture

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"cordon/internal/shield"
)

// What no setting changes. Each is a list of words in lower case.
const (
	closedDirs = "node_modules bower_components site-packages __pycache__ venv dependencies vendor third_party " +
		"build dist target coverage assets generated skills prompts instructions"
	instructionPages = "agents claude gemini skill system append_system"
	extensions       = ".md .c .cc .cpp .cxx .h .hpp .cs .go .java .kt .scala .swift .m .rs .zig .py .pyi .rb .php .pl .lua .r .jl " +
		".js .jsx .mjs .cjs .ts .tsx .mts .cts .vue .svelte .dart .ex .exs .erl .hs .ml .clj .sh .bash .sql .proto"
)

func among(list, word string) bool { return slices.Contains(strings.Fields(list), word) }

var secretName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(^|[._-])(secrets?|credentials?|passwords?|private[_-]?keys?|api[_-]?keys?)($|[._-])`)
})

// A warning counts at the start of a line, and not where a sentence mentions one.
var generatedMark = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[^\pL\pN\n]*((WARNING: *)?DO NOT EDIT|@generated|(?i:code generated .*do not edit|` +
		`(this (file|page|document) (is|was) )?(auto-?|automatically )generated (by|from|file)|this (file|page|document) (is|was) generated))`)
})

var newPageName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,79}\.md$`) })

// checkName says why a clean path from the top is excluded, whatever it holds.
func checkName(name string, isDir bool) error {
	if name == "." {
		return nil
	}
	parts := strings.Split(strings.ToLower(name), "/")
	for i, part := range parts {
		switch {
		case part == "" || part == "..":
			return errors.New("it is outside the workspace")
		case part[0] == '.':
			return errors.New("it is hidden")
		case secretName().MatchString(part):
			return errors.New("its name suggests a secret")
		case (isDir || i < len(parts)-1) && among(closedDirs, part):
			return errors.New("it lies among dependencies, build output or instructions for models")
		}
	}
	base := parts[len(parts)-1]
	switch stem, _, _ := strings.Cut(base, "."); {
	case isDir:
	case !among(extensions, path.Ext(base)):
		return errors.New("it is neither source code nor Markdown")
	case isMarkdown(base) && among(instructionPages, stem):
		return errors.New("it instructs models")
	}
	return nil
}

// checkText says why a text may be neither read nor written.
func checkText(text string, screen *shield.Screen) error {
	switch {
	case strings.Contains(text, "\x00") || !utf8.ValidString(text):
		return errors.New("it is not UTF-8 text")
	case generatedMark().MatchString(text):
		return errors.New("it is marked as generated")
	case screen.Check(text).Withheld:
		return errors.New("it has text that Shield withholds")
	}
	return nil
}

func isMarkdown(name string) bool { return strings.EqualFold(path.Ext(name), ".md") }
func isReadme(name string) bool   { return strings.EqualFold(path.Base(name), "README.md") }

// within reports whether name is dir, or lies below it.
func within(dir, name string) bool { return dir == "." || strings.HasPrefix(name+"/", dir+"/") }
