package sandbox

import "golang.org/x/sys/unix"

// BlocksHostSockets reports whether this kernel lets a box refuse connections to the
// socket files of host processes that lie in a mounted directory.
func BlocksHostSockets() bool {
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	return errno == 0 && abi >= 9
}
