#!/bin/sh
# Prepares what the workbenches' tests need, and prints its directory. internal/testenv/hlmtest reads it.
# $1 is a cordon to take snapshots with. Nothing is done while this script and those that it runs are unchanged.
set -eu
umask 022
cordon=$(realpath "$1")
cd "$(dirname "$0")/../.."

dir=$(realpath -m "${CORDON_TEST_HLM:-/var/cache/cordon-test-hlm}")
inputs=$(cat test/hlm/prepare.sh containers/hlm-*.sh | sha256sum)
if [ "$(id -u)" = 0 ]; then
	mkdir -p "$dir"
	exec 9<"$dir"
	flock 9
fi
if [ "$(cat "$dir/ready" 2>/dev/null)" = "$inputs" ]; then
	echo "$dir"
	exit
elif [ "$(id -u)" != 0 ]; then
	echo "The tests share a system image store, which only root can fill. As root, run: $0 $1" >&2
	exit 1
elif [ ! -e "$dir/ready" ] && [ -n "$(ls -A "$dir")" ]; then
	echo "$dir holds other files; set CORDON_TEST_HLM to a new directory" >&2
	exit 1
fi
: >"$dir/ready"
rm -rf "${dir:?}/env" "${dir:?}/home" "$dir/images" "$dir/pytest" "$dir/policy.toml"

export CORDON_HOME="$dir/home" CORDON_POLICY="$dir/policy.toml"
printf '[execution]\nsystem_images = "%s"\n' "$dir/images" >"$CORDON_POLICY"
install() { "$dir/env/bin/python3" -I -m pip install --quiet --root-user-action ignore "$@"; }

{
	QRITON_HLM=0.11.2 containers/hlm-env.sh "$dir/env"
	containers/hlm-image.sh "$cordon" "$dir/env" --system --name hlm-0.11.2
	install --no-deps --upgrade qriton-hlm
	containers/hlm-image.sh "$cordon" "$dir/env" --system --name hlm
	# Beside the image, which so stays the one that users get.
	install --target "$dir/pytest" 'pytest>=9,<10'
	HF_HOME=$dir/home/hub "$dir/env/bin/hf" download --quiet --local-dir "$dir/distilgpt2" distilbert/distilgpt2 \
		--revision 2290a62682d06624634c1f46a6ad5be0f47f38aa \
		config.json generation_config.json merges.txt model.safetensors tokenizer.json tokenizer_config.json vocab.json
	chmod -R a+rX "$dir/distilgpt2"
} >&2
echo "$inputs" >"$dir/ready"
echo "$dir"
