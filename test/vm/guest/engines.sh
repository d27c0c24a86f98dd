#!/bin/bash
# Tests the other engines as a logged-in user, against the daemons as Debian sets them up.
# The whole suite would take an hour under emulation, so this is the part that depends on cgroups and ids.
set -uo pipefail
export PATH=/opt/bin:/usr/bin:/bin CORDON_TEST_BIN=/opt/bin CORDON_TEST_MECHANISM=cgroup-v2
readonly part='^(Memory|CPU|Processes|Identity|Workspace|Protection)$' podman=$XDG_RUNTIME_DIR/podman/podman.sock

status=0 log=$(mktemp)
# check NAME TEST-PROGRAM PATTERN SETTING... runs that part of the suite, and then a step with these settings.
check() {
	[[ $1 =~ $(</opt/checks) ]] || return
	local began=$SECONDS
	mkdir -p ~/.config/cordon
	printf '%s\n' '[execution]' 'require_cgroups = true' "${@:4}" >~/.config/cordon/config.toml
	if {
		"$2" -test.v -test.run "$3/$part" && [[ $(grep -c -- '^  *--- PASS: .*/[A-Z][A-Za-z]* ' "$log") == 6 ]] &&
			cordon run --cpus 0.5 --memory 300 --pids 64 -- touch "$1" && [[ -O $1 ]]
	} >"$log" 2>&1 </dev/null; then
		echo "ok    engines/$1 ($((SECONDS - began)) s)"
	else
		echo "FAIL  engines/$1"
		sed 's/^/      /' "$log"
		status=1
	fi
}

cd "$(mktemp -d)" || exit
systemctl --user start podman.socket
check runc oci.test '^TestConformance$/runc' 'engine = "oci"'
check runsc oci.test '^TestConformance$/runsc' 'engine = "oci"' 'runtime = "runsc"'
CORDON_TEST_DOCKER=/run/docker.sock check docker docker.test '^TestConformance$/docker' 'engine = "docker"'
CORDON_TEST_DOCKER=$podman check podman docker.test '^TestConformance$/docker' 'engine = "docker"' "socket = \"$podman\""
# Without the network that its usual service would give it, which this machine lacks. That would also
# hide AppArmor, which takes root.
systemd-run --user --quiet --unit docker --property Delegate=yes --setenv _DOCKERD_ROOTLESS_CHILD=1 --setenv PATH=/usr/sbin:/usr/bin \
	rootlesskit --copy-up=/etc --copy-up=/run --propagation=rslave sh -c 'mount -t tmpfs none /sys/kernel/security &&
	exec /usr/share/docker.io/contrib/dockerd-rootless.sh --iptables=false --bridge=none'
docker context create rootless --docker "host=unix://$XDG_RUNTIME_DIR/docker.sock" >/dev/null 2>&1
timeout 2m sh -c 'until docker --context rootless version; do sleep 2; done' >/dev/null 2>&1 || journalctl --user --unit docker --no-pager --lines 20
CORDON_TEST_DOCKER=$XDG_RUNTIME_DIR/docker.sock check rootless docker.test '^TestConformance$/docker' 'engine = "docker"' 'docker_context = "rootless"'
CORDON_TEST_CONTAINERD=/run/containerd/containerd.sock check containerd containerd.test '^TestConformance$' 'engine = "containerd"'
rm -f ~/.config/cordon/config.toml
exit "$status"
