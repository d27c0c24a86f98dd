# The workbenches' Python: PyTorch for the CPU, Transformers and qriton-hlm, as `make hlm-image` installs them.
#
#   cordon image build --name hlm --build-arg BASE=mambaorg/micromamba@sha256:... -f containers/hlm.Dockerfile containers
#
# qriton-hlm is under the Business Source License 1.1, which allows no commercial use.
# Only the Energy workbench needs it, and --build-arg QRITON_HLM=none leaves it out.
#
# BASE has glibc and micromamba, and is named by a repository's digest or by the engine's own image ID.
# Packages are the newest that hlm-env.sh allows, so approve the digest that the build prints.

# The default is no valid name, so nothing is pulled, and the failure shows it.
ARG BASE=SET_BASE_TO_AN_IMAGE_PINNED_BY_DIGEST
FROM ${BASE}
# Only for the build: a step never runs as root.
USER root

ARG BASE
RUN printf '%s\n' "$BASE" | grep -Eqx '([^@]+@)?sha256:[0-9a-f]{64}' || { \
        echo "BASE is $BASE, which can move; pin it by digest, as REPOSITORY@sha256:... or as the image ID sha256:..." >&2; exit 1; }

# A version, newest or none.
ARG QRITON_HLM=newest
COPY hlm-env.sh /tmp/
RUN MAMBA_ROOT_PREFIX=/tmp/mamba PIP_NO_CACHE_DIR=1 sh /tmp/hlm-env.sh /opt/hlm && rm -rf /tmp/mamba /tmp/hlm-env.sh

ENV PATH=/opt/hlm/bin:/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8
