package gitstep

import (
	"fmt"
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

// Command is a command line as far as Git is concerned.
type Command struct {
	git  bool
	name string // Git's subcommand
	verb string // the first operand after it
}

// ParseCommand finds the subcommand behind Git's own options.
func ParseCommand(args []string) Command {
	c := Command{git: len(args) > 0 && path.Base(args[0]) == "git"}
	for i := 1; c.git && i < len(args) && c.verb == ""; i++ {
		switch word := args[i]; {
		case c.name == "" && oneOf(word, "-C -c --git-dir --work-tree --namespace --config-env --attr-source"):
			i++
		case strings.HasPrefix(word, "-"):
		case c.name == "":
			c.name = word
		default:
			c.verb = word
		}
	}
	return c
}

// Access says what the command needs. An unknown Git command or an alias may check out.
func (c Command) Access() Access {
	switch {
	case !c.git || c.name == "clone": // a clone of a private directory would borrow objects that are gone afterwards
		return NotGit
	case c.name == "" || oneOf(c.name, `annotate blame cat-file check-attr check-ignore cherry count-objects describe diff diff-files
		diff-index diff-tree for-each-ref fsck grep help log ls-files ls-tree merge-base name-rev range-diff rev-list rev-parse
		shortlog show show-branch show-ref status var version whatchanged`):
		return Reads
	case oneOf(c.name, "add branch clean commit config fetch gc init notes push reflog remote tag update-index update-ref"):
		return Records
	}
	return Checkout
}

// Lists reports whether args are a form that only lists, of a command that can also write. The caller
// must still keep it from writing, since this reads the options only roughly.
func Lists(args []string) bool {
	c := ParseCommand(args)
	has := func(options string) bool {
		return slices.ContainsFunc(args, func(arg string) bool { return oneOf(arg, options) })
	}
	switch c.name {
	case "branch", "tag":
		return has("-l --list --contains --merged --no-merged --points-at") || c.verb == "" && !has("--unset-upstream --edit-description") &&
			!slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--set-upstream") })
	case "config":
		return has("-l --list --get --get-all --get-regexp") || oneOf(c.verb, "get list") || c.verb == args[len(args)-1] && !has("--unset --unset-all --remove-section")
	case "reflog", "remote":
		return c.verb == "" || oneOf(c.verb, "show get-url")
	case "stash", "worktree", "submodule", "notes":
		return oneOf(c.verb, "list show status")
	}
	return false
}

// Check refuses a command that would leave a checkout without the Git directory that it points to.
func (c Command) Check() error {
	if c.name == "worktree" && oneOf(c.verb, "add move remove") || c.name == "submodule" && oneOf(c.verb, "add absorbgitdirs") {
		return fmt.Errorf("`git %s %s` writes pointers, which a Git step never publishes; run it outside Cordon", c.name, c.verb)
	}
	return nil
}

// Notice says what the command will not achieve in a step, or is "".
func (c Command) Notice() string {
	if oneOf(c.name, "gc repack prune pack-refs maintenance") {
		return fmt.Sprintf("`git %s` tidies only the step's private copy; run it outside Cordon", c.name)
	}
	return ""
}

// RemovesUntracked reports whether the command may try to take untracked files away.
func (c Command) RemovesUntracked() bool { return c.name == "stash" || c.name == "clean" }
