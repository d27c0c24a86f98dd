package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// inNamespace runs a script with the capabilities of new user and mount namespaces, as an ordinary user.
func (u *user) inNamespace(script string) string {
	u.Helper()
	cmd := u.command("sh", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS, AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_RESOURCE, unix.CAP_DAC_OVERRIDE},
		UidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: 1000, HostID: os.Getegid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	must(u, err)
	return string(out)
}

func TestKernelRefusesUserNamespaces(t *testing.T) {
	u := newUser(t)
	said := u.inNamespace("echo 0 > /proc/sys/user/max_user_namespaces; cordon run touch ran; echo status $?; cordon doctor; echo status $?")
	if u.exists("ran") || !strings.Contains(said, "status 125") || !strings.HasSuffix(said, "status 1\n") || strings.Count(said, "sysctl -w user.max_user_namespaces") != 2 {
		t.Errorf("it said:\n%s", said)
	}
}

// mountTmpfs is this test program's other role. mount(8) would refuse a user who is not root.
func mountTmpfs(dir string) int {
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=300m,mode=700"); err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}

func TestFullDisk(t *testing.T) {
	u := newUser(t)
	self, err := os.Executable()
	must(t, err)
	u.env = append(u.env, "SELF="+self)
	said := u.inNamespace(`mkdir "$CORDON_HOME"; MOUNT_TMPFS="$CORDON_HOME" "$SELF" || exit
		refused() {
			cat /dev/zero > "$CORDON_HOME/filler" 2>/dev/null
			[ -z "$1" ] || truncate -s "-$1" "$CORDON_HOME/filler"
			cordon run touch ran 2> ../said; echo "$? $(grep -c 'disk is full' ../said)"
			rm "$CORDON_HOME/filler"
		}
		refused 1M
		cordon run true 2>/dev/null
		cordon operations >/dev/null
		refused
		cordon run true && cordon image verify >/dev/null 2>&1 && cordon operations | grep -c succeeded`)
	if u.exists("ran") || said != "125 1\n125 1\n2\n" {
		t.Errorf("it said:\n%s%s", said, u.sh("cat ../said"))
	}
}
