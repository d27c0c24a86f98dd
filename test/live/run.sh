#!/bin/sh
# Runs the providers' clients against a real Ollama and a real llama.cpp, on loopback.
# The first run fetches both from conda-forge, and two small models, into CORDON_LIVE_DIR.
set -eu

dir=${CORDON_LIVE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/cordon-test-live}
mkdir -p "$dir"

# provide NAME PACKAGE PROGRAM. Each gets a prefix of its own: in a shared one, Ollama loads llama.cpp's libraries and crashes.
provide() {
	[ ! -x "$dir/$1/bin/$3" ] || return 0
	if ! command -v micromamba >/dev/null; then
		echo "test-live: $3 is not in $dir/$1/bin; install micromamba, which fetches it" >&2
		exit 1
	fi
	echo "test-live: installing $2" >&2
	micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$dir/$1" "$2"
}

provide ollama 'ollama=*=cpu*' ollama
provide llama.cpp 'llama.cpp=*=cpu*' llama-server
if [ ! -f "$dir/model/complete" ]; then
	provide hub huggingface_hub hf
	"$dir/hub/bin/hf" download --local-dir "$dir/model" HuggingFaceTB/SmolLM2-135M-Instruct \
		config.json special_tokens_map.json tokenizer.json tokenizer_config.json model.safetensors
	touch "$dir/model/complete"
fi
if [ ! -f "$dir/embedder/complete" ]; then
	provide hub huggingface_hub hf
	"$dir/hub/bin/hf" download --local-dir "$dir/embedder" sentence-transformers/all-MiniLM-L6-v2 \
		config.json special_tokens_map.json tokenizer.json tokenizer_config.json model.safetensors
	# Ollama's import fails with the pooling's own config.json beside the model's, so one file serves as both.
	sed -i '1a "pooling_mode_mean_tokens": true,' "$dir/embedder/config.json"
	echo '[{"type": "sentence_transformers.models.Pooling", "path": "."}]' >"$dir/embedder/modules.json"
	touch "$dir/embedder/complete"
fi

cd "$(dirname "$0")"
CORDON_LIVE_DIR=$dir exec go test -tags live -count=1 -timeout=20m -v .
