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
# Git must still refuse an empty message.
if [ "$2" != message ] && [ -z "$(git stripspace --strip-comments <"$1")" ] || [ -z "$(git stripspace <"$1")" ]; then
	exit 0
fi
echo >>"$1" # a merge's message lacks its last newline
while IFS= read -r trailer; do
	git interpret-trailers --in-place --no-divider --if-exists addIfDifferent --trailer "$trailer" "$1" || exit
done <"$here/trailers"
