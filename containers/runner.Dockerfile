# A toolchain for steps: a shell, the core utilities, Git, make, C and C++, Python and Node.
#
#   cordon image build --name toolchain --build-arg BASE=REPOSITORY@sha256:... -f containers/runner.Dockerfile containers
#
# BASE is Debian or a relative, named by a repository's digest or by the engine's own image ID.
# Packages come from the base's sources as they are today, so approve the digest that the build prints.

# The default is no valid name, so nothing is pulled, and the failure shows it.
ARG BASE=SET_BASE_TO_AN_IMAGE_PINNED_BY_DIGEST
FROM ${BASE}

ARG BASE
RUN printf '%s\n' "$BASE" | grep -Eqx '([^@]+@)?sha256:[0-9a-f]{64}' || { \
        echo "BASE is $BASE, which can move; pin it by digest, as REPOSITORY@sha256:... or as the image ID sha256:..." >&2; exit 1; }

# Add to the toolchain with --build-arg PACKAGES='golang rustc'.
ARG PACKAGES=""
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        bash coreutils diffutils file findutils gawk grep gzip jq less nano patch procps ripgrep sed tar unzip xz-utils \
        git make gcc g++ libc6-dev pkg-config \
        python3 python3-dev python3-pip python3-venv python-is-python3 nodejs npm \
        $PACKAGES \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb

ENV PATH=/usr/local/bin:/usr/bin:/bin LANG=C.UTF-8
