package launch

import (
	"errors"
	"io/fs"
	"strings"
	"syscall"
	"testing"
)

func TestDiagnoseNamesTheSetting(t *testing.T) {
	for _, c := range []struct {
		err               error
		file, value, want string
	}{
		{syscall.ENOSPC, "/proc/sys/user/max_user_namespaces", "0\n", "sysctl -w user.max_user_namespaces"},
		{syscall.EPERM, "/proc/sys/kernel/unprivileged_userns_clone", "0\n", "sysctl -w kernel.unprivileged_userns_clone=1"},
		{syscall.EACCES, "/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", "AppArmor"},
		{syscall.EPERM, "/proc/self/status", "Name:\tx\nSeccomp:\t2\n", "seccomp"},
		{syscall.EACCES, "/sys/fs/selinux/enforce", "1", "SELinux"},
	} {
		got := diagnose(c.err, func(name string) ([]byte, error) {
			if name == c.file {
				return []byte(c.value), nil
			}
			return nil, fs.ErrNotExist
		})
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q in it", c.file, got, c.want)
		}
	}
	if got := diagnose(errors.New("unrelated"), func(string) ([]byte, error) { return []byte("1"), nil }); got != "" {
		t.Errorf("an unrelated error was blamed on %q", got)
	}
}
