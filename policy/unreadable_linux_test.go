package policy_test

import (
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"cordon/policy"
)

func TestUnreadableFiles(t *testing.T) {
	// Root would read every file. The thread stays locked, so it ends with the test.
	runtime.LockOSThread()
	var none [2]unix.CapUserData
	must(t, unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]))

	for _, name := range []string{"etc", "etc/policy.d", "etc/policy.d/0.toml"} {
		s := newSite(t).managed("")
		must(t, os.Chmod(s.path(name), 0))
		t.Cleanup(func() { _ = os.Chmod(s.path(name), 0o700) })
		s.refused("permission denied", "administrator")
	}
	s := newSite(t).project("")
	must(t, os.Chmod(s.path("work/.cordon/policy.toml"), 0))
	equal(t, "state", s.load().Project.State, policy.ProjectUntrusted)
}
