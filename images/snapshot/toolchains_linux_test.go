package snapshot

import (
	"debug/elf"
	"encoding/binary"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	it "cordon/images/internal/imagetest"
)

func TestPython(t *testing.T) {
	m := newMachine(t, "PATH=@/py/bin")
	m.python("@/py")
	const lib = "@/py/lib/python3.12/"
	m.elf(lib+"lib-dynload/_ssl.so", dynamic{elf.DT_RUNPATH, "@/ssl"}, dynamic{elf.DT_NEEDED, "libssl.so"})
	m.elf("@/ssl/libssl.so")
	it.Must(t, os.Chtimes(m.at(lib+"os.py"), time.Now(), time.Unix(77, 0)))
	pyc := func(flags, mtime uint32) []byte {
		data, _ := binary.Append([]byte("\xcb\x0d\r\n"), binary.LittleEndian, []uint32{flags, mtime, 0})
		return data
	}
	for name, data := range map[string][]byte{"312": pyc(0, 77), "312.opt-1": pyc(0, 77), "312-stale": pyc(0, 76), "312-hash": pyc(1, 5)} {
		m.put(lib+"__pycache__/os.cpython-"+name+".pyc", data, 0o644)
	}
	got := m.snapshot("python3").pathStarts("@/py/bin").
		has("@/py/bin/python", "@/py/bin/tool", lib+"site-packages/tool.py", lib+"unittest/test/a.py", "@/ssl/libssl.so").
		lacks(lib+"test", lib+"__pycache__/os.cpython-312.opt-1.pyc", lib+"__pycache__/os.cpython-312-stale.pyc")
	for name, want := range map[string][]byte{"312": pyc(0, fixedTime), "312-hash": pyc(1, 5)} {
		if have := got.files[m.at(lib+"__pycache__/os.cpython-"+name+".pyc")]; have != string(want) {
			t.Errorf("%s: header %q, want %q", name, have, want)
		}
	}
}

func TestAnyProgramBringsItsToolchain(t *testing.T) {
	m := newMachine(t, "PATH=@/bin")
	for _, name := range []string{"bin/cmake", "bin/ctest", "bin/cpack", "bin/make", "bin/ninja", "bin/cc", "bin/jq", "other/bin/cmake", "other/bin/ctest"} {
		m.elf("@/" + name)
	}
	for _, name := range []string{"cmake", "ctest", "cpack"} {
		m.snapshot(name).has("@/bin/cmake", "@/bin/ctest", "@/bin/make", "@/bin/ninja", "@/bin/cc").lacks("@/bin/jq")
	}
	m.snapshot("@/other/bin/ctest").has("@/other/bin/cmake", "@/bin/make").lacks("@/bin/cmake")
	m.snapshot("make").lacks("@/bin/cmake", "@/bin/cc")
}

func TestVirtualenv(t *testing.T) {
	m := newMachine(t)
	m.python("@/py-3.12.1")
	m.link("@/py-3.12", "py-3.12.1")
	m.link("@/ws/.venv/bin/python", "@/py-3.12/bin/python3")
	m.write("@/ws/.venv/pyvenv.cfg", "home = @/py-3.12/bin\n")
	const site = "@/py-3.12.1/lib/python3.12/site-packages"
	o := m.options()
	o.Virtualenv = true
	m.snapshotWith(o).has("@/py-3.12", "@/py-3.12.1/bin/python3", "@/py-3.12.1/lib/python3.12/os.py").lacks(site, "@/ws")

	it.Must(t, os.Remove(m.at("@/ws/.venv/bin/python")))
	m.elf("@/ws/.venv/bin/python") // made with --copies
	m.write("@/ws/.venv/pyvenv.cfg", "\ufeffhome = @/py-3.12/bin\r\ninclude-system-site-packages = true\r\n")
	m.snapshotWith(o).has("@/py-3.12", site).lacks("@/ws")

	// A tool's own virtualenv is part of the tool, but a link to it from the workspace takes only the interpreter.
	m.link("@/pipx/bin/python", "@/py-3.12/bin/python3")
	m.write("@/pipx/pyvenv.cfg", "")
	m.write("@/pipx/lib/python3.12/site-packages/app.py", "")
	m.script("@/pipx/bin/app", "#!@/pipx/bin/python")
	it.Must(t, os.RemoveAll(m.at("@/ws/.venv")))
	m.link("@/ws/.venv", "@/pipx")
	m.snapshotWith(o).has("@/py-3.12").lacks("@/pipx/lib")
	m.snapshot("@/pipx/bin/app").has("@/pipx/pyvenv.cfg", "@/pipx/lib/python3.12/site-packages/app.py").lacks(site)
}

func TestShims(t *testing.T) {
	for name, c := range map[string]struct {
		shim, target, installs string
		global, globalText     string
		local, localText       string // VERSION stands for the version
	}{
		"nodenv": {"shims/node", "", "versions", "m/version", "20.1.0", ".node-version", "# comment\nVERSION\n"},
		"asdf":   {"shims/node", "", "installs/nodejs", "home/.tool-versions", "nodejs 20.1.0", ".tool-versions", "ruby 3\nnodejs VERSION # comment\n"},
		"mise":   {"shims/node", "mise", "installs/node", "home/.config/mise/config.toml", "tools.node = '20'", "mise.toml", "[tools]\nnode = { version = 'VERSION' }"},
		"volta":  {"bin/node", "volta-shim", "tools/image/node", "m/tools/user/platform.json", `{"node":{"runtime":"20.1.0"}}`, "package.json", `{"volta":{"node":"VERSION"}}`},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, "PATH=@/m/shims:@/m/bin")
			if c.target == "" {
				m.script("@/m/"+c.shim, "#!/bin/sh\nexport NODENV_ROOT=@/m")
			} else {
				m.elf("@/" + c.target)
				m.link("@/m/"+c.shim, "@/"+c.target)
			}
			bin := func(version string) string { return "@/m/" + c.installs + "/" + version + "/bin" }
			for _, version := range []string{"18.9.0", "18.10.0", "20.1.0"} {
				m.elf(bin(version) + "/node")
			}
			m.write("@/"+c.global, c.globalText)
			m.snapshot("node").pathStarts(bin("20.1.0")).lacks("@/m/" + c.shim)
			m.write("@/ws/"+c.local, strings.Replace(c.localText, "VERSION", "18", 1))
			m.snapshot("node").pathStarts(bin("18.10.0")).lacks(bin("20.1.0"))
			m.elf("@/elsewhere/bin/node")
			for _, version := range []string{"7", strings.Repeat("../", strings.Count(c.installs, "/")+2) + "elsewhere"} {
				m.write("@/ws/"+c.local, strings.Replace(c.localText, "VERSION", version, 1))
				m.refuses("node", "not installed")
			}
		})
	}
}

func TestPyenvVariableAndSystem(t *testing.T) {
	m := newMachine(t, "PATH=@/pyenv/shims:@/system/bin")
	m.script("@/pyenv/shims/python3", "#!/bin/sh\nexport PYENV_ROOT=@/pyenv")
	m.python("@/pyenv/versions/3.12.1")
	m.python("@/system")
	m.link("@/ws/.python-version", "@/home/secret")
	m.snapshot("python3").pathStarts("@/system/bin")
	m.env = append(m.env, "PYENV_VERSION=3.12")
	m.snapshot("python3").pathStarts("@/pyenv/versions/3.12.1/bin").lacks("@/system")
}

func TestNode(t *testing.T) {
	m := newMachine(t, "PATH=@/node/bin")
	const modules = "@/node/lib/node_modules/"
	m.elf("@/node/bin/node")
	m.script(modules+"npm/bin/npm-cli.js", "#!/usr/bin/env node")
	m.write(modules+"npm/node_modules/dep/index.js", "")
	m.write(modules+"npm/npmrc", "SECRET")
	m.write(modules+"unrelated/index.js", "")
	m.script(modules+"corepack/dist/pnpm.js", "#!/usr/bin/env node")
	m.link("@/node/bin/npm", "../lib/node_modules/npm/bin/npm-cli.js")
	m.link("@/node/bin/pnpm", "../lib/node_modules/corepack/dist/pnpm.js")
	m.snapshot("node").has("@/node/bin/npm", modules+"npm/node_modules/dep/index.js").lacks(modules+"unrelated", "@/node/bin/pnpm")

	const cached = "@/home/.cache/node/corepack/v1/pnpm/9.1.0/bin/pnpm.cjs"
	m.write("@/ws/package.json", `{"packageManager":"pnpm@9.1.0+sha512.abc"}`)
	m.refuses("pnpm", "corepack install")
	m.write(cached, "")
	if got := m.snapshot("pnpm").has(cached, "@/node/bin/node").files[m.at("@/node/bin/pnpm")]; !strings.Contains(got, m.at(cached)) {
		t.Errorf("pnpm is %q", got)
	}
}

// gcc installs a fake compiler, which keeps the tests from planning this machine's own.
func (m *machine) gcc() {
	m.elf("@/gcc/bin/x86_64-linux-gnu-gcc-12")
	m.link("@/gcc/bin/gcc", "x86_64-linux-gnu-gcc-12")
	m.link("@/gcc/bin/cc", "gcc")
	for _, version := range []string{"11", "12"} {
		m.elf("@/gcc/lib/gcc/x86_64-linux-gnu/" + version + "/cc1")
	}
	m.write("@/gcc/lib/gcc/x86_64-linux-gnu/12/libgcc_s.so", "GROUP ( @/libs/libreal.so.1 )")
	m.elf("@/libs/libreal.so.1")
}

func TestGoWithItsCompiler(t *testing.T) {
	m := newMachine(t, "PATH=@/go/bin:@/gcc/bin")
	m.gcc()
	cached := func(version string) string {
		return "@/home/go/pkg/mod/golang.org/toolchain@v0.0.1-go" + version + ".linux-" + runtime.GOARCH
	}
	for root, version := range map[string]string{"@/go": "1.22.1", cached("1.23.4"): "1.23.4", cached("1.24.0"): "1.24.0"} {
		m.elf(root + "/bin/go")
		m.write(root+"/VERSION", "go"+version+"\ntime 2024\n")
		m.write(root+"/src/runtime/a.go", "")
		m.write(root+"/test/a.go", "")
		m.write(root+"/go.env", "SECRET")
	}
	m.write("@/ws/go.mod", "module x\ngo 1.22\n")
	m.snapshot("go").pathStarts("@/go/bin:@/gcc/bin").lacks("@/go/test", "@/home", "@/gcc/lib/gcc/x86_64-linux-gnu/11").
		has("@/go/src/runtime/a.go", "@/gcc/bin/cc", "@/gcc/lib/gcc/x86_64-linux-gnu/12/cc1", "@/libs/libreal.so.1")
	for text, version := range map[string]string{"go 1.23.0": "1.23.4", "go 1.22\ntoolchain go1.24.0 // newer": "1.24.0"} {
		m.write("@/ws/go.mod", text)
		m.snapshot("go").pathStarts(cached(version) + "/bin").lacks("@/go")
	}
}

func TestRustup(t *testing.T) {
	m := newMachine(t, "PATH=@/home/.cargo/bin:@/gcc/bin")
	m.gcc()
	m.elf("@/home/.cargo/bin/rustup")
	m.link("@/home/.cargo/bin/cargo", "rustup")
	toolchain := func(name string) string { return "@/home/.rustup/toolchains/" + name + "-x86_64-unknown-linux-gnu" }
	for _, name := range []string{"stable", "nightly", "nightly-2024-01-01"} {
		m.elf(toolchain(name) + "/bin/cargo")
		m.write(toolchain(name)+"/lib/rustlib/components", "")
	}
	m.write("@/home/.rustup/settings.toml", `default_toolchain = "stable-x86_64-unknown-linux-gnu"`)
	m.snapshot("cargo").pathStarts(toolchain("stable")+"/bin").has(toolchain("stable")+"/lib/rustlib/components", "@/gcc/bin/cc").lacks("@/home/.cargo")
	m.write("@/ws/rust-toolchain.toml", "[toolchain]\nchannel = 'nightly'\n")
	m.snapshot("cargo").pathStarts(toolchain("nightly") + "/bin")
}

func TestDetect(t *testing.T) {
	m := newMachine(t, "PATH=@/bin")
	for _, name := range []string{"go", "node", "cargo", "make", "python3", "cc"} {
		m.elf("@/bin/" + name)
	}
	check := func(cwd string, virtualenv bool, programs ...string) {
		t.Helper()
		if got := detect(newHost(m.at("@/ws"), m.at(cwd), "", m.env)); !slices.Equal(got.Programs, programs) || got.Virtualenv != virtualenv {
			t.Errorf("from %s: %+v, want %v and %v", cwd, got, programs, virtualenv)
		}
	}
	for _, name := range []string{"../Makefile", "a/b/Cargo.toml", "a/b/c/file", "node_modules/package.json", "scripts/release.py"} {
		m.write("@/ws/"+name, "")
	}
	check("@/ws", false)
	m.write("@/ws/tests/test_app.py", "")
	check("@/ws", false, "python3")
	for _, name := range []string{"go.mod", "web/package.json", "pyproject.toml"} {
		m.write("@/ws/"+name, "")
	}
	check("@/ws", false, "go", "python3", "node")
	check("@/ws/a/b/c", false, "go", "python3", "node", "cargo")
	m.python("@/py")
	m.link("@/ws/venv/bin/python", "@/py/bin/python")
	m.write("@/ws/venv/pyvenv.cfg", "")
	check("@/ws", true, "go", "node")
}
