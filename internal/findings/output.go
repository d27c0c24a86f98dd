package findings

import (
	"slices"
	"strings"
	"unicode"

	"cordon/internal/journal"
)

// fromOutput looks for the phrases in which tools give the cause of a failure.
func fromOutput(r *journal.Record, output string, ofTests bool) {
	text := " " + strings.Join(strings.FieldsFunc(strings.ToLower(output), func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune(`:;,.!'"()[]`+"`", r)
	}), " ") + " "
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, " "+phrase+" ") })
	}
	// Tests print a status such as "unauthorized" as data.
	if says("authentication failed", "authentication required", "invalid api key", "missing api key", "api key not set", "api key is required",
		"invalid credentials", "missing credentials", "bad credentials", "unable to locate credentials") || !ofTests && says("unauthorized") {
		guess(r, journal.TagAuthFailure, "its output speaks of missing or refused credentials")
	}
	if says("module not found", "modulenotfounderror", "no module named", "cannot find module", "cannot find package", "err_module_not_found",
		"no required module provides package", "missing package", "missing dependency", "error while loading shared libraries") {
		guess(r, journal.TagMissingDependency, "its output speaks of a missing package")
	}
	if says("requires go >=", "requires a different python", "unsupported engine", "requires rustc", "unsupportedclassversionerror", "exec format error") {
		guess(r, journal.TagWrongRuntime, "its output asks for another version of a toolchain")
	}
	if ofTests && says("build failed", "could not compile") {
		guess(r, journal.TagBuildFailure, "its output says that the code did not compile")
	}
}
