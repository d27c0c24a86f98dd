package gitstep

import (
	"path"
	"slices"
	"strings"
)

// Access is how much of the workspace a Git step may change.
type Access int

// The levels of access.
const (
	NotGit   Access = iota
	Reads           // nothing
	Records         // the repository and ordinary files
	Checkout        // also protected files, to versions that are committed
)

// Classify says what the command needs. An unknown Git command or an alias may check out.
func Classify(args []string) Access {
	if len(args) == 0 || path.Base(args[0]) != "git" {
		return NotGit
	}
	is := func(word, list string) bool { return slices.Contains(strings.Fields(list), word) }
	for i := 1; i < len(args); i++ {
		switch word := args[i]; {
		case is(word, "-C -c --git-dir --work-tree --namespace --config-env --attr-source"):
			i++
		case strings.HasPrefix(word, "-"):
		case is(word, `annotate blame cat-file check-attr check-ignore cherry count-objects describe diff diff-files diff-index
			diff-tree for-each-ref fsck grep help log ls-files ls-tree merge-base name-rev range-diff rev-list rev-parse
			shortlog show show-branch show-ref status var version whatchanged`):
			return Reads
		case is(word, "add branch clean commit config fetch gc init notes push reflog remote tag update-index update-ref"):
			return Records
		default:
			return Checkout
		}
	}
	return Reads
}
