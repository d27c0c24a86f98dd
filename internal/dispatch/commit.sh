# Commits the paths on stdin, through an index of its own, so that what the user has staged stays out.
for state in MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD; do
	if git rev-parse -q --verify "$state" >/dev/null; then
		echo "finish the merge, cherry-pick or revert first"
		exit 1
	fi
done
cat >/tmp/paths
if git rev-parse -q --verify HEAD >/dev/null; then
	cp -p "$(git rev-parse --git-path index)" /tmp/index 2>/dev/null || true # it spares hashing every file
	GIT_INDEX_FILE=/tmp/index git read-tree --reset HEAD
fi
GIT_INDEX_FILE=/tmp/index git update-index --add --remove --replace -z --stdin </tmp/paths
GIT_INDEX_FILE=/tmp/index git commit -q -m "$MESSAGE"
git update-index --add --remove --replace -z --stdin </tmp/paths
