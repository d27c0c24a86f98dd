#!/usr/bin/env bash
# Tests the engines on Debian's kernel with systemd and cgroup v2, in an emulated machine with no network.
#
# Usage: run.sh [CALLER...]    The callers are in guest/main.sh, and all run by default.
# CHECKS=REGEXP runs only the matching checks of guest/checks.sh and guest/engines.sh.
set -euo pipefail
cd "$(dirname "$0")/../.."
PATH=$PATH:/usr/sbin:/sbin
readonly patience=50m

missing=()
for need in qemu-system-x86_64:qemu-system-x86 mmdebstrap:mmdebstrap genext2fs:genext2fs mke2fs:e2fsprogs; do
	command -v "${need%:*}" >/dev/null || missing+=("${need#*:}")
done
if ((${#missing[@]})); then
	echo "test-vm: tools are missing; install them with: sudo apt-get install ${missing[*]}" >&2
	exit 1
fi
root=$(test/vm/root.sh)

work=$(mktemp -d) qemu=
finish() {
	if [[ $qemu ]] && kill "$qemu" 2>/dev/null; then
		wait "$qemu" || true
	fi
	rm -rf "$work"
}
trap finish EXIT

export CGO_ENABLED=0 GOOS=linux GOARCH=amd64
go build -buildvcs=false -o "$work/files/bin/" ./cmd/... ./sandbox/sandboxtest/probe
go test -c -o "$work/files/bin/" ./sandbox/{native,oci,docker,containerd}
cp -R test/vm/guest "$work/files/"
echo "$*" >"$work/files/callers"
echo "${CHECKS:-.}" >"$work/files/checks"
chmod -R a+rX "$work/files"
mke2fs -q -t ext4 -d "$work/files" "$work/files.disk" 4G >/dev/null

# Two CPUs, because a limit of one must be a limit.
touch "$work/results"
timeout --foreground "$patience" qemu-system-x86_64 -accel tcg -smp 2 -m 2G -nic none -nodefaults -display none -no-reboot \
	-kernel "$root/kernel" -append 'root=/dev/nvme0n1 rootfstype=ext4 rootwait rw console=ttyS0 panic=-1' \
	-drive "file=$root/disk,format=raw,if=none,id=root,snapshot=on" -device nvme,drive=root,serial=root \
	-drive "file=$work/files.disk,format=raw,if=virtio,cache=unsafe" \
	-serial "file:$work/console" -serial "file:$work/results" </dev/null &
qemu=$!
tail -n +1 -f --pid="$qemu" "$work/results" &
status=0
wait "$qemu" || status=$?
qemu=
wait

if ((status)) || ! grep -q '^VERDICT' "$work/results"; then
	tail -n 40 "$work/console" >&2
	echo "test-vm: the guest crashed or ran past $patience (status $status); the end of its console is above" >&2
	exit 1
fi
grep -q '^VERDICT pass' "$work/results"
