package sandboxtest

import (
	"fmt"
	"syscall"

	"cordon/sandbox"
)

func testMemory(f *fixture) {
	f.spec.Limits.MemoryBytes = 96 << 20
	f.Logf("enforced by %+v", f.open().Enforcement())
	for _, op := range []string{"allocate", "memfd"} {
		f.expect("ok", op, "32", "100ms")
		if out, result := f.run(f.command(op, "200", "1m")); result.Cause != sandbox.OutOfMemory {
			f.Errorf("%s: got %q and %+v, want to be out of memory", op, out, result)
		}
	}
	// Files in scratch space are memory too.
	f.spec.Mounts[0].Size = 1 << 30
	f.box = nil
	f.expect("ok", "fill", "/tmp/file", "64")
	if _, result := f.run(f.command("allocate", "64", "1m")); result.Cause != sandbox.OutOfMemory {
		f.Errorf("with full scratch space: got %+v, want to be out of memory", result)
	}
}

func testProcesses(f *fixture) {
	f.spec.Limits.Pids = 64
	f.expect("ok", "fork", "50")
	if _, result := f.run(f.command("fork", "64")); result.Status != int(syscall.EAGAIN) {
		f.Errorf("got %+v, want status EAGAIN", result)
	}
	f.expect("ok", "nothing")
}

// testCPU asserts only an upper bound, which a busy machine cannot break.
func testCPU(f *fixture) {
	f.spec.Limits.CPUs = 1
	cmd := f.command("spin")
	cmd.Env = append(cmd.Env, "GOMAXPROCS=5")
	out, _ := f.run(cmd)
	var percent int
	if _, err := fmt.Sscanf(out, "%d ok", &percent); err != nil || percent <= 0 || percent > 125 {
		f.Errorf("with one CPU by %s, the probe says %q", f.box.Enforcement().CPU, out)
	}
}
