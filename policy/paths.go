package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Limits on one pattern. Matching tries every combination of alternatives.
const (
	maxPatternSize = 1024
	maxBraceGroups = 4
	maxBraceCommas = 32
)

// ProtectedPaths lists the files and directories that editors, agents and hook
// managers execute or obey unasked, and that a step therefore may not change.
// They are literal paths from the top of the workspace. Git's directory and the
// target of its hooks vary by repository, so the caller adds those.
func ProtectedPaths() []string {
	paths := []string{
		projectDir, ".vscode", ".idea", ".envrc", ".mcp.json", ".claude", ".codex", ".cursor", ".gemini",
		".husky", ".pre-commit-config.yaml", ".pre-commit-config.yml", "prek.toml",
	}
	for _, prefix := range []string{"", ".", ".config/"} {
		for _, name := range []string{"lefthook", "lefthook-local"} {
			// Without an extension, the name is a directory of scripts.
			if prefix != "" {
				paths = append(paths, prefix+name)
			}
			for _, format := range []string{".yml", ".yaml", ".toml", ".json", ".jsonc"} {
				paths = append(paths, prefix+name+format)
			}
		}
	}
	return paths
}

// SecretFile reports whether a file name at the top of the workspace is on the
// built-in hidden list and not exempted by paths.visible.
func (p *Policy) SecretFile(name string) bool {
	return builtinSecret(name) && !slices.ContainsFunc(p.Paths.Visible, func(pattern string) bool {
		return doublestar.MatchUnvalidated(pattern, name)
	})
}

// builtinSecret leaves out NAME.env: such files are often build input, and an
// empty one would break the build in ways that are hard to trace.
func builtinSecret(name string) bool {
	switch name {
	case ".env", ".dev.vars", ".netrc", ".npmrc", ".pypirc", ".git-credentials", ".pgpass", ".yarnrc.yml",
		"id_rsa", "id_ecdsa", "id_ed25519":
		return true
	}
	if rest, ok := strings.CutPrefix(name, ".env"); (!ok || strings.IndexAny(rest, "._-~") != 0) && !strings.HasPrefix(name, ".dev.vars.") {
		return false
	}
	switch path.Ext(name) {
	case ".example", ".sample", ".template", ".dist", ".defaults":
		return false
	}
	return true
}

// NeedsStage describes the first path rule that mounts cannot express, with its
// source. On a read-only workspace nothing can be written or deleted, so only a
// deep hidden glob counts.
func (p *Policy) NeedsStage(readOnlyWorkspace bool) (rule string, needed bool) {
	for _, s := range p.settings {
		always := !readOnlyWorkspace && (s.Key == keyNoWrite || s.Key == keyNoDelete)
		ifDeep := s.Key == keyHidden || !readOnlyWorkspace && s.Key == keyReadOnly
		patterns, _ := s.Value.([]string)
		for _, pattern := range patterns {
			if always || ifDeep && strings.Contains(pattern, "**") {
				return fmt.Sprintf("%s pattern %q in %s", s.Key, pattern, s.Source), true
			}
		}
	}
	return "", false
}

// Pattern normalises a glob as a path rule would.
func Pattern(s string) (string, error) { return readPattern(s) }

// readPattern normalises a glob, and refuses forms that would silently protect nothing.
func readPattern(s string) (string, error) {
	refuse := func(problem string) (string, error) { return "", fmt.Errorf("%s %s", quote(s), problem) }
	parts := strings.FieldsFunc(s, func(r rune) bool { return strings.ContainsRune("/{,}", r) })
	switch {
	case len(s) > maxPatternSize:
		return refuse(fmt.Sprintf("is longer than the limit of %d bytes; split it into several patterns", maxPatternSize))
	case strings.Count(s, "{") > maxBraceGroups || strings.Count(s, ",") > maxBraceCommas:
		return refuse(fmt.Sprintf("has more than %d {} groups or %d commas; split it into several patterns", maxBraceGroups, maxBraceCommas))
	case startsOutside(s):
		return refuse(`is not relative; write it from the top of the workspace, such as "secrets/*.pem"`)
	case slices.Contains(parts, ".."):
		return refuse(`holds ".."; write it from the top of the workspace, which a pattern cannot leave`)
	case strings.HasPrefix(s, "!"):
		return refuse(`starts with "!", but patterns cannot be negated; list only the paths that the rule covers`)
	case hasControl(s) || hasStrayBackslash(s):
		return refuse(`holds a backslash or control character; separate directories with "/"`)
	case strings.TrimSpace(s) != s:
		return refuse("starts or ends with a space; remove it")
	}
	pattern := path.Clean(s)
	for strings.HasSuffix(pattern, "/**") {
		pattern = strings.TrimSuffix(pattern, "/**")
	}
	switch {
	case pattern == ".":
		return refuse(`names no path; name a file or directory, or write "*" for everything`)
	case !doublestar.ValidatePattern(pattern):
		return refuse(`is not a valid glob; close each [ and {, or escape it with a backslash`)
	}
	return pattern, nil
}

func startsOutside(pattern string) bool {
	starts := []string{pattern}
	if group, ok := strings.CutPrefix(pattern, "{"); ok {
		group, _, _ = strings.Cut(group, "}")
		starts = strings.Split(group, ",")
	}
	return slices.ContainsFunc(starts, func(s string) bool { return strings.HasPrefix(s, "/") || strings.HasPrefix(s, "~") })
}

// hasStrayBackslash finds a backslash that escapes nothing, as in a Windows path.
func hasStrayBackslash(pattern string) bool {
	for i := 0; i < len(pattern); i++ {
		if pattern[i] == '\\' {
			if i++; i == len(pattern) || !strings.ContainsRune(`*?[]{},\!~ `, rune(pattern[i])) {
				return true
			}
		}
	}
	return false
}

// patternCovered accepts a pattern that is listed as written, or a plain name that
// a listed glob matches. It does not try to prove one glob narrower than another.
func patternCovered(list []string, pattern string) bool {
	literal := !strings.ContainsAny(pattern, `*?[{\`)
	return slices.ContainsFunc(list, func(glob string) bool {
		return glob == pattern || literal && doublestar.MatchUnvalidated(glob, pattern)
	})
}
