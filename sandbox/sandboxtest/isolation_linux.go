package sandboxtest

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"cordon/internal/testenv"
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
	want := "ok"
	if sandbox.BlocksHostSockets() {
		want = "EACCES"
	}
	f.expect(want, "dial", "unix", f.listen("unix", f.path("host")))
}

func testIdentity(f *fixture) {
	status := f.probe("read", "/proc/self/status")
	const none = "\t0000000000000000\n"
	for _, want := range []string{
		"Uid:\t1000\t1000\t1000\t1000\n", "Gid:\t1000\t1000\t1000\t1000\n", "NoNewPrivs:\t1\n", "Seccomp:\t2\n",
		"CapInh:" + none, "CapPrm:" + none, "CapEff:" + none, "CapBnd:" + none, "CapAmb:" + none,
	} {
		if !strings.Contains(status, want) {
			f.Errorf("no %q in\n%s", want, status)
		}
	}
	f.expect("0 1 2 ok", "inherited")
	f.expect("ENOENT", "read", fmt.Sprintf("/proc/%d/cmdline", os.Getpid()))

	marker := rand.Text()
	f.background(f.command("sleep", marker))
	outside, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", f.only(marker)))
	check(f, err)
	for _, root := range []string{"Uid:\t0\t", "Gid:\t0\t", "Groups:\t0 "} {
		if strings.Contains(string(outside), root) {
			f.Errorf("the host sees %q", root)
		}
	}
}

func (f *fixture) only(marker string) int {
	f.Helper()
	pids := testenv.Processes(marker)
	if len(pids) != 1 {
		f.Fatalf("found processes %v, want one", pids)
	}
	return pids[0]
}

func testFilter(f *fixture) {
	f.expect("ok", "clone", "0")
	f.expect("EPERM", "clone", fmt.Sprint(unix.CLONE_NEWUSER))
	f.expect("ok", "syscall", fmt.Sprint(unix.SYS_UNSHARE), fmt.Sprint(unix.CLONE_FS))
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
		f.expect("ok", op, op, "0755")
		if info, err := os.Stat(f.path(op)); err == nil && info.Mode()&(os.ModeSetuid|os.ModeSetgid) != 0 {
			f.Errorf("%s left mode %v", op, info.Mode())
		}
	}
}

func testFirstProcess(f *fixture) {
	f.expect("ok", "signal-init")
	if status := f.probe("read", "/proc/self/status"); !strings.Contains(status, "SigIgn:\t0000000000000000") {
		f.Errorf("a command inherits ignored signals:\n%s", status)
	}
	f.expect("EPERM", "trace-init")
	f.expect("ok", "limit", "0")
	f.expect("EPERM", "limit", "1")
	f.expect("EACCES", "read", "/proc/1/environ")
	f.expect("EACCES", "list", "/proc/1/fd")
	if status := f.probe("read", "/proc/1/status"); !strings.Contains(status, "CapPrm:\t0000000000000000") || !strings.Contains(status, "Seccomp:\t2") {
		f.Errorf("the first process keeps a privilege:\n%s", status)
	}
}

func testImage(f *fixture) {
	f.mount(
		sandbox.Mount{Kind: sandbox.Content, Target: "/etc/passwd", Data: []byte("made "), ReadOnly: true},
		sandbox.Mount{Kind: sandbox.Bind, Source: f.workspace, Target: "/usr/share/new/place", ReadOnly: true})
	f.write("file", "mine ")
	f.expect("from the image ok", "read", "/usr/share/note")
	f.expect("made ok", "read", "/etc/passwd")
	f.expect("mine ok", "read", "/usr/share/new/place/file")
	for _, name := range []string{"/new", "/bin/new", "/usr/share/note", "/usr/share/new/x", "/usr/share/new/place/file", "/etc/passwd", "/dev/new", "/proc/sys/kernel/hostname"} {
		f.expect("EROFS", "write", name)
	}
	f.expect("ok", "write", "/dev/null", "x")
	f.expect("fd full null ptmx pts random stderr stdin stdout tty urandom zero ok", "list", "/dev")
	if _, err := os.Stat(filepath.Join(f.spec.RootFS, "usr/share/new")); err == nil {
		f.Error("a mount point was made in the image")
	}
}

func testScratch(f *fixture) {
	name := "/tmp/" + rand.Text()
	f.expect("ok", "install", name)
	if _, err := os.Stat(name); err == nil {
		f.Error("/tmp is the host's")
	}
	f.expect("ok", "fill", "/tmp/small", "8")
	f.expect("ENOSPC", "fill", "/tmp/large", "40")
	f.box = nil
	f.expect("ENOENT", "read", name)
}

func testWorkspace(f *fixture) {
	secret := filepath.Join(f.outside, "secret")
	check(f, os.WriteFile(secret, []byte("secret"), 0o644))
	check(f, os.Symlink(secret, f.path("link")))
	f.write("dir/file", "mine ")
	f.expect("mine ok", "read", "dir/file")
	f.expect("ENOENT", "read", secret)
	f.expect("ENOENT", "read", "link")
	f.expect("ok", "rename", "dir/file", "moved")
	f.expect("ok", "rename", "dir", "renamed")
	f.expect("ok", "write", "new", "made")
	var st syscall.Stat_t
	check(f, syscall.Stat(f.path("new"), &st))
	if int(st.Uid) != os.Geteuid() || int(st.Gid) != os.Getegid() {
		f.Errorf("a new file belongs to %d:%d", st.Uid, st.Gid)
	}
}

func testProtection(f *fixture) {
	for _, name := range []string{"dir/locked", "secret", "secrets/key"} {
		f.write(name, "content ")
	}
	check(f, os.Symlink("dir/locked", f.path("link")))
	f.mount(
		sandbox.Mount{Kind: sandbox.Pin, Target: f.path("dir")},
		sandbox.Mount{Kind: sandbox.Pin, Target: f.path("dir/locked"), ReadOnly: true},
		sandbox.Mount{Kind: sandbox.Pin, Target: f.path("link"), ReadOnly: true},
		sandbox.Mount{Kind: sandbox.Content, Target: f.path("secret"), ReadOnly: true},
		sandbox.Mount{Kind: sandbox.EmptyDir, Target: f.path("secrets")})
	f.expect("content ok", "read", "link")
	f.expect("ok", "write", "dir/free")
	f.expect("EROFS", "write", "dir/locked")
	f.expect("EXDEV", "link", "dir/locked", "dir/alias")
	f.expect("ok", "read", "secret")
	f.expect("ok", "list", "secrets")
	f.expect("EROFS", "write", "secret")
	f.expect("EROFS", "write", "secrets/new")
	for _, name := range []string{"dir", "dir/locked", "link", "secret", "secrets"} {
		f.expect("EBUSY", "rename", name, name+".old")
	}
}

func testNoPlaceholder(f *fixture) {
	check(f, os.Symlink(f.outside, f.path("link")))
	base := f.spec.Mounts
	for _, m := range []sandbox.Mount{
		{Kind: sandbox.Content, Target: f.path("absent")},
		{Kind: sandbox.EmptyDir, Target: f.path("link/through")},
		{Kind: sandbox.Bind, Source: f.path("link/a:b, c"), Target: "/elsewhere"},
	} {
		f.spec.Mounts = append(base[:len(base):len(base)], m)
		if box, err := f.engine.Open(f.Context(), f.spec); err == nil {
			f.Errorf("opened a box with %+v", m)
			check(f, box.Close())
		}
	}
	if entries, _ := os.ReadDir(f.workspace); len(entries) != 1 {
		f.Errorf("the workspace holds %v", entries)
	}
}

func testReplacedByHost(f *fixture) {
	f.mount(sandbox.Mount{Kind: sandbox.Pin, Target: f.path("locked"), ReadOnly: true, Watched: true})
	for _, save := range [][2]string{{"draft", "locked"}, {"locked", "backup"}} {
		f.write("locked", "")
		f.write("draft", "")
		f.write("other", "")
		f.box = nil
		check(f, os.Rename(f.path("other"), f.path("unrelated")))
		f.expect("EROFS", "write", "locked")

		p := f.background(f.command("sleep"))
		check(f, os.Rename(f.path(save[0]), f.path(save[1])))
		if result := f.ends(p, sandbox.Breached); !strings.Contains(result.Detail, f.path("locked")) {
			f.Errorf("detail %q does not name the file", result.Detail)
		}
		if out, result := f.run(f.command("write", "locked")); result.Cause != sandbox.Breached {
			f.Errorf("a later command ran: %q", out)
		}
	}
}

func testNewCredential(f *fixture) {
	f.write("config", "")
	f.spec.Guard.GitConfigs = []string{f.path("config")}
	f.open()
	f.write("config", "[remote \"origin\"]\nurl = https://example.test/r\n")
	f.expect("ok", "nothing")
	p := f.background(f.command("sleep"))
	f.write("config.lock", "[remote \"origin\"]\nurl = https://me:pw@example.test/r\n")
	check(f, os.Rename(f.path("config.lock"), f.path("config")))
	f.ends(p, sandbox.Breached)
}

func testBadSpec(f *fixture) {
	for name, spoil := range map[string]func(*sandbox.Spec){
		"root":     func(s *sandbox.Spec) { s.User.UID = 0 },
		"no limit": func(s *sandbox.Spec) { s.Limits.Pids = 0 },
		"no image": func(s *sandbox.Spec) { s.RootFS = filepath.Join(f.outside, "absent") },
	} {
		spec := f.spec
		spoil(&spec)
		if box, err := f.engine.Open(f.Context(), spec); err == nil {
			f.Errorf("%s: opened", name)
			check(f, box.Close())
		}
	}
}
