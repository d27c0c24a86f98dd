# $1 is the view's Git directory, and the rest are pathspecs. Git finds the real repository from the current directory.
view=$1
shift
branch=$(git symbolic-ref -q HEAD) || branch=refs/heads/detached
echo "ref: $branch" >"$view/HEAD"
git rev-parse -q --verify HEAD >/dev/null || exit 0
git fast-export --use-done-feature --reencode=no --max-count=100 HEAD -- "$@" | git --git-dir="$view" fast-import --quiet --done
if git --git-dir="$view" rev-parse -q --verify HEAD >/dev/null; then
	git --git-dir="$view" read-tree HEAD
fi
