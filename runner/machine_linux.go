package runner

import "syscall"

func machineMemory() int64 {
	var info syscall.Sysinfo_t
	_ = syscall.Sysinfo(&info) // it fails only for a bad pointer
	return int64(info.Totalram) * int64(info.Unit)
}
