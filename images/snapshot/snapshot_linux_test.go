package snapshot

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"cordon/images"
	it "cordon/images/internal/imagetest"
	"cordon/images/unpack"
)

func TestBaseImageRunsGit(t *testing.T) {
	s := it.Store(t)
	digest, err := Build(t.Context(), s, Options{Env: append(os.Environ(), "TOKEN=x")})
	it.Must(t, err)
	image, err := s.Acquire(digest)
	it.Must(t, err)
	defer func() { it.Must(t, image.Close()) }()
	if !image.Snapshot || len(image.Env) != 1 {
		t.Errorf("got %+v", image)
	}
	root := image.RootFS
	it.Must(t, errors.Join(os.MkdirAll(root+"/tmp", 0o700), os.MkdirAll(root+"/dev", 0o700), os.WriteFile(root+"/dev/null", nil, 0o600),
		os.WriteFile(root+"/dev/urandom", []byte(strings.Repeat(digest, 1000)), 0o600)))
	cmd := exec.CommandContext(t.Context(), "/bin/sh", "-ec", `
		git config --global user.name a; git config --global user.email a@example.com; git config --global protocol.file.allow always
		git init -q sub; git -C sub commit -q --allow-empty -m sub
		git init -q repo; cd repo
		printf '#!/usr/bin/env sh\ntouch ../hooked\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
		for i in $(seq 3); do echo $i >f$i; git add .; git commit -qm $i; done
		GIT_SEQUENCE_EDITOR='sed -i 2s/pick/fixup/' git rebase -qi HEAD~2
		git submodule -q add ../sub
		test -e ../hooked; git log --oneline | awk 'END { print NR }'`)
	cmd.Dir, cmd.Env = "/tmp", append(image.Env, "HOME=/tmp")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Chroot: root, Cloneflags: syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	if out, err := cmd.CombinedOutput(); err != nil || !strings.HasSuffix(string(out), "2\n") {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestReproducibleExtensibleAndHealing(t *testing.T) {
	m := newMachine(t, "PATH=@/bin")
	m.script("@/bin/one", "#!/bin/sh\ntouch @/ran")
	m.write("@/two/a", "two")
	it.Must(t, os.Link(m.at("@/two/a"), m.at("@/two/b")))
	s := it.Store(t)
	build := func(o Options) images.Info {
		digest, err := Build(t.Context(), s, o)
		it.Must(t, err)
		info, err := s.Inspect(digest)
		it.Must(t, err)
		return info
	}
	first := build(m.options("one"))
	o := m.options("../two")
	o.Base, o.Name = first.Digest, "both"
	both := build(o)
	if both.Layers[0] != first.Layers[0] || !slices.Equal(both.Names, []string{"both"}) {
		t.Errorf("got %+v", both)
	}

	it.Must(t, errors.Join(os.Chtimes(m.at("@/two/a"), time.Now(), time.Unix(9, 0)), os.Chmod(m.at("@/two/a"), 0o600)))
	it.Corrupt(t, it.BlobPath(s, both.Layers[1].Digest))
	if again := build(m.options("@/two", "one", "one")); again.Digest != both.Digest {
		t.Errorf("the same files gave %s and %s", both.Digest, again.Digest)
	}
	it.Must(t, unpack.Verify(t.Context(), s, both.Digest, nil))
	image, err := s.Acquire(both.Digest)
	it.Must(t, err)
	if !sameFile(image.RootFS+m.at("@/two/a"), image.RootFS+m.at("@/two/b")) || isFile(m.at("@/ran")) {
		t.Error("a hard link was lost, or a program ran")
	}
	it.Must(t, image.Close())

	o.Base = it.Add(t, s, images.Addition{}, it.Tar(t, it.File("f", "")))
	_, err = Build(t.Context(), s, o)
	it.Fails(t, err, "no recipe")
}

func TestLibrariesAndInterpreters(t *testing.T) {
	m := newMachine(t, "PATH=@/bin", "LD_LIBRARY_PATH=@/extra")
	m.elf("@/app/bin/real", dynamic{interp, "@/ld.so"}, dynamic{elf.DT_RPATH, "$ORIGIN/../lib"}, dynamic{elf.DT_NEEDED, "liba.so.1"})
	m.elf("@/ld.so")
	m.link("@/app/lib/liba.so.1", "liba.so.1.2")
	m.elf("@/app/lib/liba.so.1.2", dynamic{elf.DT_NEEDED, "libinherited.so"}, dynamic{elf.DT_NEEDED, "libextra.so"})
	m.elf("@/app/lib/libinherited.so", dynamic{elf.DT_NEEDED, "liba.so.1"})
	m.elf("@/app/lib/libunused.so")
	m.elf("@/extra/libextra.so")
	m.link("@/alternatives/app", "../app/bin/real")
	m.link("@/bin/app", "@/alternatives/app")
	m.script("@/bin/script", "#!/usr/bin/env -S A=b app -x")
	got := m.snapshot("script").pathStarts("@/bin").lacks("@/app/lib/libunused.so").
		has("@/bin/app", "@/alternatives/app", "@/app/bin/real", "@/ld.so", "@/app/lib/liba.so.1", "@/app/lib/liba.so.1.2", "@/app/lib/libinherited.so", "@/extra/libextra.so")
	if !strings.Contains(got.files["/etc/ld.so.cache"], m.at("@/extra/libextra.so\x00")) {
		t.Error("the loader's cache lacks a library outside its built-in directories")
	}

	m.elf("@/bin/broken", dynamic{elf.DT_NEEDED, "libabsent.so"})
	m.script("@/bin/orphan", "#!/usr/bin/env absent")
	m.refuses("broken", "libabsent.so")
	m.refuses("orphan", `"absent"`)
	m.refuses("absent", "no such program")
	m.refuses("./absent", "does not exist")
}

func TestCacheIsInTheLoadersOrder(t *testing.T) {
	want := []string{"libz.so", "liba10.so", "liba9.so", "libab.so", "liba.so.1", "liba.so"}
	var libs []cachedLibrary
	for _, name := range slices.Sorted(slices.Values(want)) {
		libs = append(libs, cachedLibrary{name, "/lib/" + name})
	}
	cache := encodeCache(libs, 3)
	for i, name := range want {
		if key := cache[binary.NativeEndian.Uint32(cache[48+24*i+4:]):]; !strings.HasPrefix(string(key), name+"\x00") {
			t.Errorf("entry %d is not %s", i, name)
		}
	}
}

func TestSecretsStayOut(t *testing.T) {
	m := newMachine(t, "PATH=@/home/.local/bin")
	for _, name := range strings.Fields(`.npmrc etc/npmrc pip.conf .pypirc .netrc etc/gitconfig .git/config .ssh/config .aws/config
		.env .env.local prod.env credentials sub/credentials.json id_ed25519 .config/tool/token .bash_history`) {
		m.write("@/tool/"+name, "SECRET")
	}
	const begin = "-----BEGIN " + "PRIVATE KEY-----"
	m.write("@/tool/server.pem", "a certificate\n"+begin+"\nSECRET\n")
	m.write("@/tool/account.json", `{"key":"`+begin+`\nSECRET"}`)
	m.link("@/tool/to-file", "@/home/secret")
	m.link("@/tool/to-home", "@/home")
	m.link("@/tool/to-netrc", ".netrc")
	m.link("@/tool/to-environ", "/proc/self/environ")
	m.write("@/tool/pkg/credentials/api.py", "")
	m.write("@/tool/parser.py", begin+"\nAAAA")
	m.script("@/tool/bin/run", "#!/bin/sh\ngrep -e '"+begin+"' $1")
	m.snapshot("@/tool").has("@/tool/pkg/credentials/api.py", "@/tool/parser.py", "@/tool/bin/run")

	m.write("@/home/.ssh/id_rsa", "SECRET")
	m.write("@/data/store/index.json", "")
	m.write("@/home/.config/gh/hosts.yml", "SECRET")
	m.link("@/innocent", "@/home/.ssh")
	for _, path := range []string{"/", "/etc", "/proc/self", "@/", "@/home", "@/home/.config/gh", "@/data", "@/data/store", "@/innocent", "@/innocent/id_rsa", "@/tool/server.pem"} {
		m.refuses(path)
	}

	m.python("@/home/.local")
	m.write("@/home/.local/share/tokens", "SECRET")
	m.write("@/home/.local/lib/other", "SECRET")
	m.snapshot("python3").has("@/home/.local/lib/python3.12/os.py")
}

func TestWorkspaceCannotChooseHostFiles(t *testing.T) {
	m := newMachine(t, "PATH=@/ws/bin:.:@/bin")
	m.script("@/bin/deploy", "#!/bin/sh\nSECRET")
	m.elf("@/home/private/libmine.so")
	m.elf("@/home/private/python3")
	m.link("@/ws/bin/cat", "@/bin/deploy")
	m.script("@/ws/bin/ls", "#!@/bin/deploy")
	m.script("@/ws/bin/viaenv", "#!/usr/bin/env deploy")
	m.elf("@/ws/bin/rpath", dynamic{elf.DT_RUNPATH, "@/home/private:$ORIGIN/../../home/private"}, dynamic{elf.DT_NEEDED, "libmine.so"})
	m.elf("@/ws/bin/needed", dynamic{elf.DT_NEEDED, "@/home/private/libmine.so"})
	m.elf("@/ws/bin/loader", dynamic{interp, "@/home/private/libmine.so"})
	m.link("@/ws/out", "@/home/private")
	m.link("@/ws/.venv/bin/python", "@/home/secret")
	m.link("@/ws/.venv/bin/python3", "@/home/private/python3")
	m.write("@/ws/.venv/pyvenv.cfg", "home = @/home/private\ninclude-system-site-packages = true\n")
	it.Must(t, os.MkdirAll(m.at("@/ws/venv"), 0o755))
	it.Must(t, syscall.Mkfifo(m.at("@/ws/venv/pyvenv.cfg"), 0o600))

	for _, program := range []string{"rpath", "bin/cat", "bin/ls", "bin/viaenv", "bin/rpath", "bin/needed", "bin/loader", "./out"} {
		m.refuses(program)
	}
	m.snapshot("@/ws").has("@/ws/bin/ls").lacks("@/home", "@/bin")
	m.script("@/ws/fine", "#!/bin/sh")
	o := m.options("./fine", "./bin")
	o.Virtualenv, o.Automatic = true, true
	if got := m.snapshotWith(o).lacks("@/ws", "@/home", "@/bin"); strings.Contains(got.path, filepath.Base(m.root)+"/") {
		t.Errorf("got %s", got.path)
	}
}
