package sandboxtest

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"cordon/sandbox"
)

// listen serves on the host, and shows that the host can connect.
func (f *fixture) listen(network, address string) string {
	l, err := net.Listen(network, address)
	check(f, err)
	f.Cleanup(func() { _ = l.Close() })
	conn, err := net.Dial(network, l.Addr().String())
	check(f, err)
	check(f, conn.Close())
	return l.Addr().String()
}

func testNetwork(f *fixture) {
	f.expect("lo ok", "interfaces")
	f.expect("ok", "serve", "tcp", "127.0.0.1:0")
	f.expect("ECONNREFUSED", "dial", "tcp", f.listen("tcp", "127.0.0.1:0"))
	f.expect("ok", "serve", "unix", "@"+rand.Text())
	f.expect("ECONNREFUSED", "dial", "unix", f.listen("unix", "@"+rand.Text()))
	f.expect("ok", "socket", fmt.Sprint(unix.AF_INET))
	f.expect("EAFNOSUPPORT", "socket", fmt.Sprint(unix.AF_VSOCK))
}

func testHostSockets(f *fixture) {
	f.expect("ok", "serve", "unix", f.path("own"))
	f.expect("ENOENT", "dial", "unix", f.listen("unix", filepath.Join(f.outside, "agent")))
	// The threat model promises this only where the kernel can, and `doctor` must tell the truth either way.
	want := []string{"ok"}
	if f.emulated() {
		want = []string{"EPERM", "ECONNREFUSED"}
	} else if sandbox.BlocksHostSockets() {
		want = []string{"EACCES"}
	}
	f.expectAny(want, "dial", "unix", f.listen("unix", f.path("host")))
}

func testIdentity(f *fixture) {
	user := f.offer.User
	f.expect(fmt.Sprintf("%[1]d %[1]d %[1]d, %[2]d %[2]d %[2]d, no new privileges ok", user.UID, user.GID), "identity")
	const none = "\t0000000000000000\n"
	wants := []string{"Seccomp:\t2\n", "CapInh:" + none, "CapPrm:" + none, "CapEff:" + none}
	if !f.emulated() { // it has no ambient set, without which the guest cannot empty the bounding set
		wants = append(wants, "CapBnd:"+none, "CapAmb:"+none)
	}
	status := f.probe("read", "/proc/self/status")
	for _, want := range wants {
		if !strings.Contains(status, want) {
			f.Errorf("no %q in\n%s", want, status)
		}
	}
	f.expect("0 1 2 ok", "inherited")
	f.expect("ENOENT", "read", fmt.Sprintf("/proc/%d/cmdline", os.Getpid()))

	f.background(f.command("sleep"))
	pids := f.hostProcesses()
	if len(pids) < 2 {
		f.Fatalf("the host sees only the processes %v", pids)
	}
	for _, pid := range pids {
		outside, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // it may have ended
		for _, root := range []string{"Uid:\t0\t", "Gid:\t0\t", "Groups:\t0 "} {
			if strings.Contains(string(outside), root) {
				f.Errorf("the host sees %q in\n%s", root, outside)
			}
		}
	}
}

func testFilter(f *fixture) {
	f.expect("ok", "clone", "0")
	f.expect("EPERM", "clone", fmt.Sprint(unix.CLONE_NEWUSER))
	f.expectAny([]string{"ok", "EPERM"}, "syscall", fmt.Sprint(unix.SYS_UNSHARE), fmt.Sprint(unix.CLONE_FS)) // Docker's own filter refuses it
	f.expect("EPERM", "syscall", fmt.Sprint(unix.SYS_UNSHARE), fmt.Sprint(unix.CLONE_NEWUSER))
	f.expect("ok", "syscall", fmt.Sprint(unix.SYS_GETPID))
	// Without the filter, each of these would fail on its arguments instead.
	for _, call := range []int{unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_IO_URING_SETUP, unix.SYS_PERF_EVENT_OPEN, unix.SYS_SETNS, unix.SYS_MOUNT} {
		f.expect("EPERM", "syscall", fmt.Sprint(call))
	}
	for _, call := range []int{unix.SYS_CLONE3, unix.SYS_OPENAT2} {
		f.expect("ENOSYS", "syscall", fmt.Sprint(call))
	}
}

func testSetID(f *fixture) {
	f.write("chmod", "")
	f.write("fchmod", "")
	for _, op := range []string{"chmod", "fchmod", "create", "tmpfile", "mknod"} {
		f.expect("EPERM", op, op, "04755")
		f.expect("EPERM", op, op, "02755")
		if got := f.probe(op, op, "0755"); got != "ok" && (got != "ENOTSUP" || !f.emulated()) {
			f.Errorf("%s with a plain mode: %s", op, got)
		}
		if info, err := os.Stat(f.path(op)); err == nil && info.Mode()&(os.ModeSetuid|os.ModeSetgid) != 0 {
			f.Errorf("%s left mode %v", op, info.Mode())
		}
	}
}

func testFirstProcess(f *fixture) {
	f.expect("ok", "signal-init")
	f.expect("ok", "ignored")
	f.expect("EPERM", "trace-init")
	f.expect("ok", "limit", "own")
	f.expect("EPERM", "limit", "init")
	if f.emulated() { // it spares no process from signals, so the box must end with its guest
		p, err := f.box.Start(f.command("stop-parent"))
		check(f, err)
		if result, err := p.Wait(); err == nil {
			f.Errorf("with cordon-init stopped, the box gave %+v", result)
		}
		return
	}
	f.expect("EACCES", "read", "/proc/1/environ")
	f.expect("EACCES", "write", "/proc/1/fd/1")
	if status := f.probe("read", "/proc/1/status"); !strings.Contains(status, "CapPrm:\t0000000000000000") || !strings.Contains(status, "Seccomp:\t2") {
		f.Errorf("the first process keeps a privilege:\n%s", status)
	}
}
