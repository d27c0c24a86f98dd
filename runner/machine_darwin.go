package runner

import "golang.org/x/sys/unix"

func machineMemory() int64 {
	size, _ := unix.SysctlUint64("hw.memsize") // without it, policy uses its own default
	return int64(size)
}
