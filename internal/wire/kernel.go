package wire

import (
	"fmt"
	"os"
	"strings"
)

// BootID tells running kernels apart. It is empty outside Linux.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
}

// Umask returns this process's, without the change that asking the kernel would take. Outside Linux it is the usual one.
func Umask() int {
	mask := 0o022
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nUmask:")
	_, _ = fmt.Sscanf(rest, "%o", &mask)
	return mask
}
