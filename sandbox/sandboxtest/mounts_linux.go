package sandboxtest

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"cordon/sandbox"
)

func testImage(f *fixture) {
	f.mount(
		sandbox.Mount{Kind: sandbox.Content, Target: "/etc/passwd", Data: []byte("made "), ReadOnly: true},
		sandbox.Mount{Kind: sandbox.Bind, Source: f.workspace, Target: "/usr/share/new/place", ReadOnly: true})
	f.write("file", "mine ")
	f.expect("from the image ok", "read", "/usr/share/note")
	f.expect("made ok", "read", "/etc/passwd")
	f.expect("mine ok", "read", "/usr/share/new/place/file")
	for _, name := range []string{"/new", "/bin/new", "/usr/share/note", "/usr/share/new/x", "/usr/share/new/place/file", "/etc/passwd", "/tmp/kept/note", "/run/new", "/var/tmp/new"} {
		f.expectAny([]string{"EROFS", "EACCES", "ENOENT"}, "write", name)
	}
	f.expectAny([]string{"EROFS", "EACCES"}, "write", "/proc/sys/kernel/hostname", "other")
	f.expect("kept ok", "read", "/tmp/link")
	f.expect("ok", "write", "/dev/null", "x")
	harmless := "core fd full mqueue null ptmx pts random shm stderr stdin stdout tty urandom zero ok"
	if f.emulated() {
		harmless += " fuse net" // its own
	}
	for name := range strings.FieldsSeq(f.probe("list", "/dev")) {
		if !slices.Contains(strings.Fields(harmless), name) {
			f.Errorf("the box has /dev/%s", name)
		}
	}
	if _, err := os.Stat(filepath.Join(f.spec.RootFS, "usr/share/new")); err == nil {
		f.Error("a mount point was made in the image")
	}
}

func testScratch(f *fixture) {
	f.spec.Mounts[0].Files = map[string][]byte{"dir/start": []byte("given ")}
	f.expect("given ok", "read", "/tmp/dir/start")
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
	f.mount(
		sandbox.Mount{Kind: sandbox.Pin, Target: f.path("dir")},
		sandbox.Mount{Kind: sandbox.Pin, Target: f.path("dir/locked"), ReadOnly: true},
		sandbox.Mount{Kind: sandbox.Content, Target: f.path("secret"), ReadOnly: true},
		sandbox.Mount{Kind: sandbox.EmptyDir, Target: f.path("secrets")})
	f.expect("content ok", "read", "dir/locked")
	f.expect("ok", "write", "dir/free")
	f.expect("EROFS", "write", "dir/locked")
	f.expect("EXDEV", "link", "dir/locked", "dir/alias")
	f.expect("ok", "read", "secret")
	f.expect("ok", "list", "secrets")
	f.expect("EROFS", "write", "secret")
	f.expect("EROFS", "write", "secrets/new")
	for _, name := range []string{"dir", "dir/locked", "secret", "secrets"} {
		f.expect("EBUSY", "rename", name, name+".old")
	}
}

// testNames mounts paths that would add options if they were taken for more than text. An engine may refuse the worst.
func testNames(f *fixture) {
	base := f.spec.Mounts[:1:1]
	for name, mayRefuse := range map[string]bool{`né, "x",ro=false`: false, "a:rw,target=b": true, "\xff": true} {
		dir := filepath.Join(f.outside, name)
		check(f, errors.Join(os.Mkdir(dir, 0o755), os.WriteFile(dir+"/file", []byte("mine "), 0o644)))
		f.spec.Mounts, f.workspace = append(base, sandbox.Mount{Kind: sandbox.Bind, Source: dir, Target: dir, ReadOnly: true}), dir
		var err error
		if f.box, err = f.engine.Open(f.Context(), f.spec); err == nil {
			f.expect("mine ok", "read", "file")
			f.expect("EROFS", "write", "file")
			check(f, f.box.Close())
		} else if !mayRefuse || !strings.Contains(err.Error(), "rename it") {
			f.Errorf("%q: %v", name, err)
		}
	}
}

// testLink holds an engine to its offer: it pins a link, or refuses to, and never pins the link's target.
func testLink(f *fixture) {
	f.write("file", "content ")
	check(f, os.Symlink("file", f.path("link")))
	f.mount(sandbox.Mount{Kind: sandbox.Pin, Target: f.path("link"), ReadOnly: true})
	if !f.offer.MountsOnLinks {
		f.refuses(f.spec)
		return
	}
	f.expect("content ok", "read", "link")
	f.expect("EBUSY", "rename", "link", "other")
	f.expect("ok", "write", "file")
}

func (f *fixture) refuses(spec sandbox.Spec) {
	f.Helper()
	if box, err := f.engine.Open(f.Context(), spec); err == nil {
		f.Errorf("opened a box with %+v", spec)
		check(f, box.Close())
	}
}

func testNoPlaceholder(f *fixture) {
	check(f, os.Symlink(f.outside, f.path("link")))
	base := f.spec.Mounts
	for _, m := range []sandbox.Mount{
		{Kind: sandbox.Content, Target: f.path("absent")},
		{Kind: sandbox.EmptyDir, Target: f.path("link/through")},
		{Kind: sandbox.Bind, Source: f.path("link/a:b c"), Target: "/elsewhere"},
	} {
		f.spec.Mounts = append(base[:len(base):len(base)], m)
		f.refuses(f.spec)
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
		if _, err := f.box.Busy(); err == nil {
			f.Error("Busy did not tell of the breach")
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
	for _, spoil := range []func(*sandbox.Spec){
		func(s *sandbox.Spec) { s.User.UID = max(0, 1-s.User.UID) },
		func(s *sandbox.Spec) { s.Limits.Pids = 0 },
		func(s *sandbox.Spec) { s.RootFS = filepath.Join(f.outside, "absent") },
	} {
		spec := f.spec
		spoil(&spec)
		f.refuses(spec)
	}
}
