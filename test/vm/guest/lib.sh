# shellcheck shell=bash
# shellcheck disable=SC2034 # checks.sh reads what is set here
# What the checks have in common. Each runs in a subshell of its own, which fail ends.

fail() {
	echo "$*" >&2
	exit 1
}

expect() { [[ $2 == "$3" ]] || fail "$1: got '$2', want '$3'"; }

eventually() {
	local deadline=$((SECONDS + 30))
	until "$@"; do
		((SECONDS < deadline)) || fail "gave up waiting for: $*"
		sleep 0.1
	done
}

# manager talks to the systemd that Cordon would ask.
manager() {
	if ((EUID)); then systemctl --user "$@"; else systemctl "$@"; fi
}

group_of() { sed -n 's|^0::|/sys/fs/cgroup|p' "/proc/$1/cgroup"; }

groups_left() { find /sys/fs/cgroup -ignore_readdir_race -name 'cordon-[A-Z2-7]*' -prune; }

scopes_gone() {
	local units
	units=$(manager list-units --all --no-legend 'cordon-*.scope') && [[ -z $units ]]
}

# manage puts later steps under a managed policy with these execution settings.
manage() {
	CORDON_POLICY=$(mktemp)
	export CORDON_POLICY
	printf '%s\n' 'version = 1' '[execution]' "$@" >"$CORDON_POLICY"
}

expect_refusal() {
	local said status=0
	said=$(cordon run "${@:2}" -- touch ran 2>&1) || status=$?
	[[ $status == 125 && $said == *"$1"* && ! -e ran ]] || fail "want a refusal that says '$1', got status $status: $said"
}

# step OUTCOME ARGS... runs one step, which must end that way under cgroup v2, and sets $receipt.
step() {
	local outcome=$1 cpu=all-cpus
	shift
	[[ " $* " != *" --cpus "* ]] || cpu=cgroup-v2
	receipt=$(cordon run --json --timeout 2m "$@") || true
	[[ $(field '[.outcome, .limits.memory, .limits.pids, .limits.cpu] | join(" ")') == "$outcome cgroup-v2 cgroup-v2 ${cpu_by:-$cpu}" ]] ||
		fail "cordon run $*: want $outcome under cgroup-v2, got $receipt"
}

field() { jq --raw-output "$1" <<<"$receipt"; }

# hold ARGS... starts a step that lasts until release, and sets $owner, its process $held and its group $box.
hold() {
	rm -f ready released
	cordon run --timeout 2m "$@" -- sh -c ': >ready; until [ -e released ]; do sleep 0.2; done' &
	owner=$!
	trap ': >released' EXIT
	eventually test -e ready
	held=$(pgrep --parent "$owner" --full '^cordon-init box')
	box=$(group_of "$held" | grep -o '.*/cordon-[A-Z2-7]*[^/]*') || fail "the step is in $(group_of "$held")"
}

release() {
	: >released
	wait "$owner" || fail "the held step ended with status $?"
}
