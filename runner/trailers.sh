#!/bin/sh
# Stands in for each Git hook: runs the repository's own, and adds the step's trailers to a new message.
unset GIT_CONFIG_COUNT GIT_CONFIG_KEY_0 GIT_CONFIG_VALUE_0
name=${0##*/} here=${0%/*}
own=$(git rev-parse --git-path hooks)/$name
if [ -x "$own" ]; then
	"$own" "$@" || exit
fi
[ "$name" = prepare-commit-msg ] || exit 0

# A test's own repository gets none, nor does a commit that is only replayed.
IFS= read -r workspace <"$here/workspace"
case $(pwd -P)/ in "$workspace"/*) ;; *) exit 0 ;; esac
for state in rebase-merge rebase-apply CHERRY_PICK_HEAD; do
	[ ! -e "$(git rev-parse --git-path $state)" ] || exit 0
done
# Git must still refuse an empty message, and an untouched template. Comments count unless it opens an editor.
comments=--strip-comments
[ "$GIT_EDITOR" != : ] || comments=
[ "$2" != template ] && [ -n "$(git stripspace $comments <"$1")" ] || exit 0
[ "$2" != merge ] || echo >>"$1" # its message lacks the last newline
while IFS= read -r trailer; do
	git interpret-trailers --in-place --no-divider --if-exists addIfDifferent --trailer "$trailer" "$1" || exit
done <"$here/trailers"
