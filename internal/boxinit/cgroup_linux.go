package boxinit

import (
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"cordon/internal/wire"
	"cordon/sandbox"
)

const cgroups = "/sys/fs/cgroup/"

// findLimits believes only the box's own cgroup, since a daemon may drop a limit that it cannot set.
// It also returns the file that counts kills for want of memory, if there is one.
func findLimits(setup *wire.Setup) (_ sandbox.Enforcement, oomFile string, err error) {
	limits := setup.Spec.Limits
	memory, pids := float64(limits.MemoryBytes), float64(limits.Pids+setup.Threads)
	var machine unix.Sysinfo_t
	noSwap := unix.Sysinfo(&machine) == nil && machine.Totalswap == 0

	var by sandbox.Enforcement
	if setting("memory.max", 0) <= memory && (noSwap || setting("memory.swap.max", 0) == 0) {
		by.Memory, oomFile = sandbox.CgroupV2, cgroups+"memory.events"
	} else if setting("memory/memory.limit_in_bytes", 0) <= memory && (noSwap || setting("memory/memory.memsw.limit_in_bytes", 0) <= memory) {
		by.Memory, oomFile = sandbox.CgroupV1, cgroups+"memory/memory.oom_control"
	}
	if setting("pids.max", 0) <= pids {
		by.Pids = sandbox.CgroupV2
	} else if setting("pids/pids.max", 0) <= pids {
		by.Pids = sandbox.CgroupV1
	}
	const rounding = 1e-4
	if setting("cpu.max", 0) <= (limits.CPUs+rounding)*setting("cpu.max", 1) {
		by.CPU = sandbox.CgroupV2
	} else if setting("cpu/cpu.cfs_quota_us", 0) <= (limits.CPUs+rounding)*setting("cpu/cpu.cfs_period_us", 0) {
		by.CPU = sandbox.CgroupV1
	}
	by, err = by.WithSubstitutes(limits.Binding())
	return by, oomFile, err
}

// setting returns a number in one of the cgroup's files. For no limit it returns NaN, which fails every comparison.
func setting(file string, column int) float64 {
	data, _ := os.ReadFile(cgroups + file)
	if columns := strings.Fields(string(data)); column < len(columns) {
		if n, err := strconv.ParseUint(columns[column], 10, 64); err == nil {
			return float64(n)
		}
	}
	return math.NaN()
}
