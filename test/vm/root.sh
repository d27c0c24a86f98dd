#!/usr/bin/env bash
# Prints the directory that holds the guest's kernel and root disk, which it makes on first use.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

# shellcheck source=/dev/null
release=$(. /etc/os-release && [[ $ID == debian ]] && echo "${VERSION_CODENAME:-sid}") || {
	echo "test-vm: cannot make the guest: it comes from this machine's apt sources, which are not Debian's; run this on Debian" >&2
	exit 1
}
recipe=$(cat "$here/root.sh" "$here/cordon-test.service" | sha256sum)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/cordon-test-vm
root=$cache/$release-${recipe:0:12}

if [[ ! -d $root ]]; then
	echo "test-vm: making a Debian $release root in $root; delete it to get newer packages" >&2
	mkdir -p "$cache"
	new=$(mktemp -d "$cache/new.XXXXXX")
	trap 'rm -rf "$new"' EXIT
	shopt -s nullglob
	# The kernel needs no initrd to find an NVMe disk, so none is made.
	# shellcheck disable=SC2016 # mmdebstrap passes the root to each hook as $1
	INITRD=No mmdebstrap --quiet --variant=essential --architectures=amd64 --format=ext2 \
		--include=linux-image-cloud-amd64,systemd-sysv,udev,libpam-systemd,dbus,dbus-user-session,mount,procps,git,jq \
		--include=runc,runsc,docker.io,containerd,podman,uidmap,fuse-overlayfs,apparmor,rootlesskit,slirp4netns \
		--dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
		--customize-hook="upload '$here/cordon-test.service' /etc/systemd/system/cordon-test.service" \
		--customize-hook='chroot "$1" systemctl --quiet enable cordon-test.service' \
		--customize-hook='chroot "$1" systemctl --quiet disable docker.service docker.socket containerd.service podman.service podman.socket' \
		--customize-hook='chroot "$1" useradd --uid 1000 --create-home --shell /bin/bash tester' \
		--customize-hook='mv "$1"/boot/vmlinuz-* "$1/kernel"' \
		--customize-hook="download /kernel '$new/kernel'" \
		"$release" "$new/disk" /etc/apt/sources.lis[t] /etc/apt/sources.list.d/*.{list,sources} >&2
	# The image has no room to spare as it comes.
	resize2fs "$new/disk" 4G >"$new/resize.log" 2>&1 || { cat "$new/resize.log" >&2 && exit 1; }
	mv -T "$new" "$root"
fi
echo "$root"
