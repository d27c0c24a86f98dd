package gitstep

import (
	"path"
	"slices"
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

// defuse removes from a state file whatever would make the host's Git start a program, or reach an unknown commit, when it continues.
// It returns nil if nothing of the file may stay, and says what it removed.
func defuse(name string, data []byte, hashSize int) (kept []byte, removed string) {
	text := strings.TrimSpace(string(data))
	base := path.Base(name)
	// Git would resolve anything else there as a revision, which could name a commit that was never vetted.
	if oneOf(base, pseudoRefs+" AUTO_MERGE onto orig-head autostash amend stopped-sha squash-onto abort-safety head original-commit") {
		for line := range strings.Lines(text) {
			if id, _, _ := strings.Cut(strings.TrimSpace(line), "\t"); !isID(id, hashSize) && strings.Trim(id, "0") != "" {
				return nil, name
			}
		}
	}
	switch base {
	case "head-name", "BISECT_START":
		if text != "detached HEAD" && (!ordinaryRef("refs/heads/"+text) || strings.Contains(text, "cordon/")) {
			return nil, name
		}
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
	kept := []byte{}
	for line := range strings.Lines(string(todo)) {
		if _, harmless := instruction(line); harmless {
			kept = append(kept, line...)
		}
	}
	return kept
}

// instruction returns the commits and labels that a to-do line names, and whether it may be published.
func instruction(line string) (operands []string, harmless bool) {
	words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n", r) })
	if len(words) == 0 || strings.ContainsAny(words[0][:1], "#;@!$%^&|:") || oneOf(words[0], "break b noop label l") {
		return nil, true
	}
	verb, operands := words[0], slices.DeleteFunc(words[1:], func(word string) bool { return word == "-C" || word == "-c" })
	switch {
	case len(operands) == 0:
		return nil, false
	case oneOf(verb, "update-ref u"):
		return nil, ordinaryRef(operands[0])
	case oneOf(verb, "reset t") && operands[0] == "[new":
		return nil, true
	case oneOf(verb, "merge m"):
		if end := slices.Index(operands, "#"); end >= 0 {
			operands = operands[:end]
		}
	case oneOf(verb, "pick p revert reword r edit e squash s fixup f drop d reset t"):
		operands = operands[:1]
	default:
		return nil, false
	}
	return operands, !slices.ContainsFunc(operands, func(word string) bool { return word[0] == '-' || strings.ContainsAny(word, "/:@~^.") })
}

// mentions returns what could name a commit in a state file.
func mentions(name string, data []byte, hashSize int) (names []string) {
	for line := range strings.Lines(string(data)) {
		if strings.HasSuffix(name, "todo") {
			operands, _ := instruction(line)
			names = append(names, operands...)
			continue
		}
		for word := range strings.FieldsSeq(strings.ToLower(line)) {
			if isID(word, hashSize) || strings.HasSuffix(name, "BISECT_START") && word[0] != '-' {
				names = append(names, word)
			}
		}
	}
	return names
}

// isPatch reports whether name is a mail or a patch that `git am` may still apply.
func isPatch(name string) bool {
	dir, base := path.Split(name)
	return strings.HasSuffix(dir, "rebase-apply/") && (base == "patch" || strings.Trim(base, "0123456789") == "")
}

// mayName reports whether a patch could touch a path with one of these components. An encoding could hide any.
func mayName(patch []byte, components []string) bool {
	for line := range strings.Lines(string(patch)) {
		lower := strings.ToLower(line)
		if strings.HasPrefix(lower, "content-transfer-encoding") && !oneOf(strings.TrimSpace(lower[min(len(lower), 26):]), "7bit 8bit") ||
			strings.HasPrefix(lower, " ") && oneOf(strings.TrimSpace(lower), "base64 quoted-printable") || strings.Contains(lower, "format=flowed") {
			return true
		}
		if verb, _, _ := strings.Cut(line, " "); oneOf(verb, "diff --- +++ rename copy") && (strings.Contains(line, `\0`) || strings.Contains(line, `\1`) ||
			slices.ContainsFunc(components, func(name string) bool { return strings.Contains(line, name) })) {
			return true
		}
	}
	return false
}
