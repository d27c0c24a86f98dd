package sandboxtest

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"cordon/sandbox"
)

func testMemory(f *fixture) {
	f.spec.Limits.MemoryBytes = 256 << 20 // with room for an engine's own processes
	f.Logf("enforced by %+v", f.open().Enforcement())
	for _, op := range []string{"allocate", "memfd"} {
		f.expect("ok", op, "64", "100ms")
		if out, result := f.run(f.command(op, "400", "1m")); result.Cause != sandbox.OutOfMemory {
			f.Errorf("%s: got %q and %+v, want to be out of memory", op, out, result)
		}
		f.box = nil // it need not survive that
	}
	// Files in scratch space are memory too.
	f.spec.Mounts[0].Size = 1 << 30
	f.expect("ok", "fill", "/tmp/file", "140")
	if _, result := f.run(f.command("allocate", "140", "1m")); result.Cause != sandbox.OutOfMemory {
		f.Errorf("with full scratch space: got %+v, want to be out of memory", result)
	}
}

func testProcesses(f *fixture) {
	const limit = 256
	f.spec.Limits.Pids = limit
	least := limit
	if f.open().Enforcement().Pids == sandbox.Rlimit && f.offer.User.UID == 0 {
		least = limit / 2 // a rootless daemon's own tasks count too
	} else if f.engine.Name() != "native" {
		least = limit - 2 // so does a thread that a second cordon-init, or a relay, starts late
	}
	cmd := f.command("tasks", "1000")
	cmd.Env = append(cmd.Env, "GOMAXPROCS=1")
	out, result := f.run(cmd)
	if tasks, _ := strconv.Atoi(out); tasks < least || tasks > limit {
		f.Errorf("got %q processes and threads, and %+v; want %d to %d", out, result, least, limit)
	}
	f.expect("ok", "nothing")
}

// testCPU asserts only an upper bound, which a busy machine cannot break.
func testCPU(f *fixture) {
	f.spec.Limits.CPUs = 1
	cmd := f.command("spin")
	cmd.Env = append(cmd.Env, "GOMAXPROCS=5")
	f.open()
	before, start := descendantsCPU(), time.Now()
	out, _ := f.run(cmd)
	if f.emulated() { // it counts a task that waits for a CPU as running
		out = fmt.Sprintf("%d ok", 100*(descendantsCPU()-before)/time.Since(start))
	}
	var percent int
	if _, err := fmt.Sscanf(out, "%d ok", &percent); err != nil || percent <= 0 || percent > 125 {
		f.Errorf("with one CPU by %s, the probe says %q", f.box.Enforcement().CPU, out)
	}
}

// descendantsCPU is the processor time that the test's children, and theirs, have had.
func descendantsCPU() time.Duration {
	const parent, firstTime, tick = 1, 11, 10 * time.Millisecond
	stats := map[string][]string{}
	names, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, name := range names {
		if stat, err := os.ReadFile(name); err == nil {
			stats[filepath.Base(filepath.Dir(name))] = strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		}
	}
	var sum time.Duration
	for _, fields := range stats {
		above := fields
		for above != nil && above[parent] != strconv.Itoa(os.Getpid()) {
			above = stats[above[parent]]
		}
		for i := 0; above != nil && i < 4; i++ {
			ticks, _ := strconv.Atoi(fields[firstTime+i])
			sum += time.Duration(ticks) * tick
		}
	}
	return sum
}
