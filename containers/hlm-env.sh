#!/bin/sh
# Installs the workbenches' Python in the directory $1. `make hlm-image` and hlm.Dockerfile both use it.
# QRITON_HLM is the version of qriton-hlm: a number, "newest" or "none".
set -eu

prefix=$(realpath -m "$1")
case $prefix in /tmp/*)
	echo "$prefix would be hidden by a step's own /tmp; choose another directory" >&2
	exit 2
	;;
esac
case ${QRITON_HLM:=newest} in
none) energy= ;;
newest) energy=qriton-hlm ;;
[0-9]*) energy=qriton-hlm==$QRITON_HLM ;;
*)
	echo "QRITON_HLM is $QRITON_HLM; set it to a version such as 0.11.2, to newest, or to none" >&2
	exit 2
	;;
esac
if ! command -v micromamba >/dev/null; then
	echo "micromamba is not on PATH. Install it: it fetches PyTorch for the CPU, where pip would bring gigabytes of GPU libraries." >&2
	exit 1
fi
if [ -n "$energy" ]; then
	cat >&2 <<-END
		qriton-hlm, which only the Energy workbench needs, is under the Business Source License 1.1.
		That allows research, education, personal projects and internal evaluation, and NO COMMERCIAL USE.
		Its LICENSE file has the terms. To leave the package out, stop now and set QRITON_HLM=none.

	END
fi

echo "Installing PyTorch and Transformers in $prefix" >&2
# The generic build computes with OpenBLAS. The other one brings 700 MB of MKL, and only for x86.
micromamba create --yes --quiet --no-pyc --override-channels --channel conda-forge --prefix "$prefix" \
	python=3.12 'pytorch-cpu=2.13=cpu_generic*' transformers=5.17 tokenizers=0.23 safetensors=0.8 numpy pip >&2
python=$prefix/bin/python3
# It asks only for PyTorch and NumPy, and pip must not replace those.
[ -z "$energy" ] || PIP_REQUIRE_VIRTUALENV=0 "$python" -I -m pip install --quiet --no-user --no-deps --root-user-action ignore "$energy" >&2

site=$prefix/lib/python3.12/site-packages
rm -rf "${prefix:?}/include" "$site/torch/include"
find "$site/sympy" "$site/networkx" "$site/numpy" "$site/mpmath" -type d -name tests -prune -exec rm -rf {} +

echo "Compiling bytecode, which a read-only image cannot do later" >&2
# Files named py313_* and the like are written for a later Python.
"$python" -I -W ignore -m compileall -q -j 0 -x '/py3[0-9]+_' "$prefix/lib/python3.12" >&2
