package testenv

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
)

// NeedNamespaces skips the test where the kernel gives this user no usable user namespace.
// It asks without Cordon, so that a broken engine fails rather than skips.
func NeedNamespaces(t testing.TB) {
	t.Helper()
	cmd := exec.Command("true")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if err := cmd.Run(); err != nil {
		t.Skipf("engine native: user namespaces are refused here (%v); see `cordon doctor`", err)
	}
}
