#!/bin/sh
# Snapshots the Python that hlm-env.sh installed: hlm-image.sh CORDON PREFIX FLAG...
set -eu

cordon=$(realpath "$1") prefix=$(realpath "$2")
shift 2
# Outside any workspace, no project's virtualenv joins the image. The image's PATH keeps this order.
cd /
PATH=$prefix/bin:/usr/bin:/bin exec "$cordon" image snapshot "$@" python3
