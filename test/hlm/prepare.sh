#!/bin/sh
# Prepares what the workbenches' tests need, and prints its directory. internal/testenv/hlmtest reads it.
# $1 is a cordon to take snapshots with. Nothing is done while this script and those that it runs are unchanged.
set -eu
umask 022
cordon=$(realpath "$1")
cd "$(dirname "$0")/../.."

# Root's tests run again as an ordinary user, who must be able to read it all.
if [ "$(id -u)" = 0 ]; then cache=/var/cache; else cache=${XDG_CACHE_HOME:-$HOME/.cache}; fi
dir=$(realpath -m "${CORDON_TEST_HLM:-$cache/cordon-test-hlm}")
mkdir -p "$dir"
exec 9<"$dir"
flock 9
inputs=$(cat test/hlm/prepare.sh containers/hlm-*.sh | sha256sum)
if [ "$(cat "$dir/ready" 2>/dev/null)" = "$inputs" ]; then
	echo "$dir"
	exit
elif [ ! -e "$dir/ready" ] && [ -n "$(ls -A "$dir")" ]; then
	echo "$dir holds other files; set CORDON_TEST_HLM to a new directory" >&2
	exit 1
fi
: >"$dir/ready"
rm -rf "${dir:?}/env" "${dir:?}/home" "$dir/images" "$dir/pytest" "$dir/policy.toml"

# Only root can fill a system store. Anyone else's tests link to the store of this home.
export CORDON_HOME="$dir/home" CORDON_POLICY=
if [ "$(id -u)" = 0 ]; then
	CORDON_POLICY=$dir/policy.toml
	printf '[execution]\nsystem_images = "%s"\n' "$dir/images" >"$CORDON_POLICY"
	set -- --system
else
	set --
fi
install() { "$dir/env/bin/python3" -I -m pip install --quiet --root-user-action ignore "$@"; }

{
	QRITON_HLM=0.11.2 containers/hlm-env.sh "$dir/env"
	containers/hlm-image.sh "$cordon" "$dir/env" --name hlm-0.11.2 "$@"
	install --no-deps --upgrade qriton-hlm
	containers/hlm-image.sh "$cordon" "$dir/env" --name hlm "$@"
	# Beside the image, which so stays the one that users get.
	install --target "$dir/pytest" 'pytest>=9,<10'
	HF_HOME=$dir/home/hub "$dir/env/bin/hf" download --quiet --local-dir "$dir/distilgpt2" distilbert/distilgpt2 \
		--revision 2290a62682d06624634c1f46a6ad5be0f47f38aa \
		config.json generation_config.json merges.txt model.safetensors tokenizer.json tokenizer_config.json vocab.json
	chmod -R a+rX "$dir/distilgpt2"
} >&2
echo "$inputs" >"$dir/ready"
echo "$dir"
