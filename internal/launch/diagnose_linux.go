package launch

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// checkKernel refuses a kernel that counts RLIMIT_NPROC across user namespaces or lacks the mount calls.
func checkKernel() error {
	var name unix.Utsname
	if err := unix.Uname(&name); err != nil {
		return err
	}
	var major, minor int
	release := unix.ByteSliceToString(name.Release[:])
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err != nil || major < 5 || major == 5 && minor < 14 {
		return fmt.Errorf("this engine needs Linux 5.14 or later, and this is %s; upgrade the kernel", release)
	}
	return nil
}

// explain adds to a refusal by the kernel the setting that causes it, and the fix.
func explain(err error) error {
	if why := diagnose(err, os.ReadFile); why != "" {
		return fmt.Errorf("%w; %s", err, why)
	}
	return err
}

func diagnose(err error, readFile func(string) ([]byte, error)) string {
	is := func(name, value string) bool {
		data, _ := readFile(name)
		return strings.TrimSpace(string(data)) == value
	}
	denied := errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES)
	status, _ := readFile("/proc/self/status")
	switch {
	case is("/proc/sys/user/max_user_namespaces", "0"):
		return "this kernel has user namespaces turned off; as root, run `sysctl -w user.max_user_namespaces=16384`"
	case errors.Is(err, unix.ENOSPC):
		return "the kernel's limit on user namespaces or on another kind is used up; as root, raise the settings in /proc/sys/user"
	case errors.Is(err, unix.EINVAL):
		return "this kernel was built without user namespaces, or this is a container that has too few ids; use a distribution's kernel"
	case !denied:
		return ""
	case is("/proc/sys/kernel/unprivileged_userns_clone", "0"):
		return "this kernel keeps user namespaces from ordinary users; as root, run `sysctl -w kernel.unprivileged_userns_clone=1`"
	case is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1"):
		return "AppArmor restricts user namespaces here; as root, install the profile that `cordon doctor` prints"
	case strings.Contains(string(status), "\nSeccomp:\t2"):
		return "a seccomp filter, as in a container or another sandbox, refuses user namespaces; run Cordon outside it"
	case is("/sys/fs/selinux/enforce", "1"):
		return "SELinux is enforcing and may have denied it; look for the denial with `ausearch -m avc -ts recent`"
	}
	return "check that you may read that path, and that neither a chroot nor a container keeps user namespaces from you"
}
