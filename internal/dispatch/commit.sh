# Commits the paths on stdin, through an index of its own, so that what the user has staged stays out.
for state in MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD; do
	if git rev-parse -q --verify "$state" >/dev/null; then
		echo "finish the merge, cherry-pick or revert first"
		exit 1
	fi
done
add() {
	for flag in --no-skip-worktree --no-assume-unchanged; do # with these, a file would be dropped or passed over
		xargs -0r git --literal-pathspecs ls-files -z -- </tmp/paths | git update-index "$flag" -z --stdin
	done
	git update-index --add --remove --replace -z --stdin </tmp/paths
}
cat >/tmp/paths
(
	index=$(git rev-parse --git-path index)
	export GIT_INDEX_FILE=/tmp/index
	if git rev-parse -q --verify HEAD >/dev/null; then
		cp -p "$index" /tmp/index 2>/dev/null || true # it spares hashing every file
		git read-tree --reset HEAD
	fi
	add
	meant=$(git write-tree)
	git commit -q -m "$MESSAGE"
	git diff-tree -r -z --name-only "$meant" HEAD -- >>/tmp/paths # what a hook has put in, for the gate to find
)
add
