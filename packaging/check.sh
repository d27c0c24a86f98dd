#!/usr/bin/env bash
# Builds the Debian package for this machine, unpacks it into a temporary directory, and runs a step from there
# as an ordinary user. It installs nothing.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'chmod -R u+rwX "$work"; rm -rf "$work"' EXIT
chmod 755 "$work"

go run ./packaging -out "$work/dist" -platforms "linux/$(go env GOARCH)" -version 9.8.7-check.1
cd "$work"
(cd dist && sha256sum --check --quiet SHA256SUMS)
dpkg-deb --raw-extract dist/*.deb root
(cd root && md5sum --check --quiet DEBIAN/md5sums)
test "$(dpkg-deb --field dist/*.deb Version)" = '9.8.7~check.1'
tar -xzf dist/*.tar.gz
diff -r cordon-*/bin root/usr/libexec/cordon

mkdir -p user/project
as=()
if ((EUID == 0)); then
	chown -R 54321:54321 user
	as=(setpriv --reuid=54321 --regid=54321 --clear-groups)
fi
cd user/project
"${as[@]}" env -i HOME="$work/user" PATH="$work/root/usr/bin:/usr/bin:/bin" sh -ec '
	cordon --version | grep -F 9.8.7-check.1
	cordon run -- sh -c "echo made > file; ! touch /usr/file 2>/dev/null"
	grep -qx made file
	cordon operations | grep -q succeeded
	cordon doctor'
echo "The package works."
