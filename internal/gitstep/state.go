package gitstep

import (
	"path"
	"strings"

	"cordon/internal/gitconfig"
)

const (
	pseudoRefs = "ORIG_HEAD MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD FETCH_HEAD BISECT_HEAD MERGE_AUTOSTASH"
	topState   = pseudoRefs + ` AUTO_MERGE MERGE_MSG MERGE_MODE MERGE_RR SQUASH_MSG COMMIT_EDITMSG BISECT_START BISECT_LOG
		BISECT_TERMS BISECT_NAMES BISECT_EXPECTED_REV BISECT_ANCESTORS_OK BISECT_FIRST_PARENT`
	rebaseState = `head-name onto orig-head autostash quiet verbose signoff strategy strategy_opts allow_rerere_autoupdate gpg_sign_opt `
	mergeState  = rebaseState + `interactive git-rebase-todo git-rebase-todo.backup done msgnum end message message-squash message-fixup
		current-fixups author-script amend stopped-sha patch rewritten-list rewritten-pending squash-onto refs-to-delete update-refs
		dropped reschedule-failed-exec no-reschedule-failed-exec drop_redundant_commits keep_redundant_commits cdate_is_adate ignore_date`
	applyState = rebaseState + `next last applying rebasing abort-safety apply-opt author-script dirtyindex final-commit info keep
		messageid msg original-commit patch patch-merge-index quoted-cr rerere-autoupdate rewritten scissors sign threeway utf8`
	strategies = "ort recursive resolve octopus ours subtree"
)

// isState reports whether name, in a work tree's Git directory, belongs to an operation in progress.
func isState(name string) bool {
	switch dir, base := path.Split(name); dir {
	case "":
		return oneOf(base, topState)
	case "rebase-merge/":
		return oneOf(base, mergeState)
	case "rebase-apply/":
		return oneOf(base, applyState) || strings.Trim(base, "0123456789") == ""
	case "sequencer/":
		return oneOf(base, "head todo opts abort-safety")
	}
	return false
}

// defuse removes from a state file whatever would make the host's Git start a program when it continues.
// It returns nil if nothing of the file may stay, and says what it removed.
func defuse(name string, data []byte) (kept []byte, removed string) {
	text := strings.TrimSpace(string(data))
	switch path.Base(name) {
	case "git-rebase-todo", "todo":
		if kept = withoutExec(data); len(kept) != len(data) {
			removed = "the exec lines of " + name
		}
		return kept, removed
	case "git-rebase-todo.backup", "done":
		return withoutExec(data), ""
	case "strategy": // any other is the program git-merge-NAME, and may be a path
		if !oneOf(text, strategies) {
			return nil, name
		}
	case "gpg_sign_opt":
		if !strings.HasPrefix(text, "-S") {
			return nil, name
		}
	case "apply-opt":
		for option := range strings.FieldsSeq(text) {
			if option = strings.Trim(option, "'"); !strings.HasPrefix(option, "--whitespace=") && !strings.HasPrefix(option, "-C") &&
				!strings.HasPrefix(option, "-p") && !oneOf(option, "--ignore-whitespace --ignore-space-change --reject") {
				return []byte("\n"), "the options in " + name
			}
		}
	case "opts":
		entries, err := gitconfig.Parse(data)
		for _, e := range entries {
			if e.Section != "options" || e.Name == "strategy" && !oneOf(e.Value, strategies) {
				return nil, name
			}
		}
		if err != nil {
			return nil, name
		}
	}
	return data, ""
}

func withoutExec(todo []byte) []byte {
	const harmless = "pick p revert reword r edit e squash s fixup f break b drop d label l reset t merge m update-ref u noop"
	kept := []byte{}
	for line := range strings.Lines(string(todo)) {
		if words := strings.Fields(line); len(words) == 0 || strings.ContainsAny(words[0][:1], "#;@!$%^&|:") || oneOf(words[0], harmless) {
			kept = append(kept, line...)
		}
	}
	return kept
}

// mentions returns what could name a commit in a state file: full hashes, and a to-do line's argument.
func mentions(name string, data []byte, hashSize int) (names []string) {
	todo := strings.HasSuffix(name, "todo")
	for line := range strings.Lines(string(data)) {
		if todo && strings.HasPrefix(line, "#") {
			continue
		}
		for i, word := range strings.Fields(line) {
			if isID(word, hashSize) || todo && i >= 1 && i <= 3 && !strings.ContainsAny(word[:1], "-^#") && !strings.Contains(word, "..") && !strings.Contains(word, "^") {
				names = append(names, word)
			}
		}
	}
	return names
}
