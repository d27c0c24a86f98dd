#!/bin/sh
# Stands before uv on a step's PATH. `uv sync` takes packages only from the addresses in uv.lock or
# from its own cache, but keeps what is installed. So this first installs them from the supplied files.
here=${0%/*}
files=${here%/*}/all
uv=$(PATH=${PATH#*"$here":} command -v uv)
if [ -z "$uv" ] || [ "$uv" = "$0" ]; then
	echo "cordon: uv is not on PATH after $here" >&2
	exit 127
fi

# install runs in a subshell, and keeps of sync's options those that choose packages.
install() (
	shift
	python= value=
	for word; do
		shift
		case $value:$word in
		keep:*) set -- "$@" "$word" ;;
		python:*) python=$word ;;
		:--python=*) python=${word#*=} ;;
		:--python | :-p) value=python && continue ;;
		:--extra | :--no-extra | :--group | :--no-group | :--only-group | :--package | :--no-install-package)
			set -- "$@" "$word" && value=keep && continue ;;
		:--extra=* | :--no-extra=* | :--group=* | :--no-group=* | :--only-group=* | :--package=* | :--no-install-package=* | \
			:--all-extras | :--all-groups | :--all-packages | :--no-default-groups | :--dev | :--no-dev | :--only-dev)
			set -- "$@" "$word" ;;
		:--help | :-h | :--dry-run | :--check | :--script* | :--project* | :--directory* | :--active) exit 0 ;;
		esac
		value=
	done
	[ -z "$python" ] || export UV_PYTHON="$python"
	# Where there is no lockfile to export, sync itself says what is wrong.
	locked=$("$uv" export --frozen --no-emit-workspace --no-header "$@" 2>/dev/null) && [ -n "$locked" ] || exit 0
	# `uv run` makes the project's environment, and names it in VIRTUAL_ENV.
	printf '%s\n' "$locked" | "$uv" run --quiet --no-sync -- \
		env -u UV_PYTHON "$uv" pip install --no-index --find-links "$files" --no-deps --link-mode copy --requirements -
)

case $1 in
sync)
	install "$@" || {
		echo "cordon: the locked packages could not be installed in offline mode" >&2
		exit 1
	}
	;;
pip) export UV_FIND_LINKS="${UV_FIND_LINKS:-$files}" ;;
esac
exec "$uv" "$@"
