package snapshot

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const binutils = "as ld ld.bfd ar ranlib nm objcopy objdump readelf size strings strip addr2line c++filt"

// runtimeLinkFiles are what linking against the C and C++ libraries takes.
var runtimeLinkFiles = strings.Fields(`*crt*.o libc.* libc_nonshared.a libm.* libm-*.a libmvec*.a libmvec.so libpthread*.a libpthread.so
	libdl.* librt.* libutil.* libresolv.* libanl.* libcrypt.so libssp_nonshared.a libgcc_s.so libstdc++.* libatomic.so*`)

// maxLinkLibrary keeps out the few huge development libraries, which the user can name.
const maxLinkLibrary = 8 << 20

func isGCC(name string) bool {
	name = strings.TrimRight(name, "0123456789.-")
	return matches(name, "cc", "c++", "gcc", "g++", "*-gcc", "*-g++", "*-c++")
}

func isClang(name string) bool {
	return matches(strings.TrimRight(name, "0123456789.-"), "clang", "clang++")
}

// compiler plans a C compiler, and the libraries that this machine has for C projects to link.
func (p *plan) compiler(at location, actual string) (bool, error) {
	if name := filepath.Base(actual); !isGCC(name) && !isClang(name) || p.object(actual) == nil {
		return false, nil
	}
	if p.first("link libraries") {
		p.group("link libraries").linkLibraries()
	}
	return true, p.compilerOnly(at)
}

// compilerOnly plans a C and C++ compiler with its own libraries, the headers and binutils.
func (p *plan) compilerOnly(at location) error {
	actual := canonical(at.path)
	name, prefix := filepath.Base(actual), prefixOf(actual)
	g := p.group("cc")
	if isClang(name) {
		g = p.group("clang")
		g.add(glob(prefix, "lib*/clang/*", "include/c++")...)
		p.group("cc").gccFiles("/usr", "") // clang links with GCC's start files
	} else {
		g.gccFiles(prefix, name)
	}
	// The drivers of the same installation, under every name that leads to them.
	for _, path := range glob(filepath.Dir(at.path), "cc", "c++", "cpp", "gcc", "g++", "gcov", "gcc-ar", "gcc-ranlib", "clang", "clang++", "*-linux-*-gcc", "*-linux-*-g++") {
		sibling := filepath.Base(canonical(path))
		if isClang(sibling) == isClang(name) && (triple(sibling) == triple(name) || triple(sibling) == "") {
			g.add(path)
		}
	}
	if t := triple(name); t != "" {
		for tool := range set(binutils) {
			g.add(filepath.Join(prefix, "bin", t+"-"+tool))
		}
		g.add(filepath.Join(prefix, t)) // a cross compiler's system root
	}
	if p.first("cc") {
		p.group("cc").systemC()
	}
	return g.executable(at)
}

// triple is the target in a name such as x86_64-linux-gnu-gcc-12, or "".
func triple(name string) string {
	parts := strings.Split(strings.TrimRight(name, "0123456789.-"), "-")
	if len(parts) < 3 {
		return ""
	}
	return strings.Join(parts[:len(parts)-1], "-")
}

// gccFiles plans the compiler proper and its support files, for the driver called name.
func (g *group) gccFiles(prefix, name string) {
	major := strings.TrimPrefix(name[len(strings.TrimRight(name, "0123456789.-")):], "-")
	for _, dir := range glob(prefix, "lib*/gcc/*/*", "lib*/gcc-cross/*/*") {
		version, target := filepath.Base(dir), filepath.Base(filepath.Dir(dir))
		if major != "" && !strings.HasPrefix(version+".", major+".") ||
			triple(name) != "" && triple(name) != target || triple(name) == "" && strings.Contains(dir, "/gcc-cross/") {
			continue
		}
		g.addExcept(dir, without("plugin", "f951", "go1", "d21", "gnat1", "ada*", "cc1obj*", "cc1gm2"))
		for _, script := range glob(dir, "*.so") {
			g.linkerInput(script)
		}
	}
	if prefix != "/usr" {
		g.add(prefix + "/include/c++")
		for _, dir := range glob(prefix, "lib", "lib64") {
			g.add(glob(dir, "libstdc++*", "libgcc_s*", "libgomp*", "libatomic*", "lib*san.*")...)
		}
	}
}

// systemC plans what every C compiler on this machine uses.
func (g *group) systemC() {
	g.tools(binutils)
	for _, dir := range []string{"/usr/include", "/usr/local/include"} {
		// Each of these is huge, or comes with its own toolchain.
		g.addExcept(dir, without("node", "nodejs", "llvm*", "clang*", "python*"))
	}
	for _, dir := range g.systemDirs {
		for _, path := range glob(dir, runtimeLinkFiles...) {
			g.linkerInput(path)
		}
	}
	g.add("/usr/lib/bfd-plugins/liblto_plugin.so")
}

func (g *group) linkLibraries() {
	g.tools("pkg-config pkgconf")
	g.add("/usr/share/pkgconfig")
	for _, dir := range g.systemDirs {
		g.add(dir + "/pkgconfig")
		for _, path := range glob(dir, "lib*.so") {
			trial := newGroup(g.plan)
			trial.linkerInput(path)
			huge := false
			for _, e := range trial.entries {
				huge = huge || e.source != nil && e.source.Size() > maxLinkLibrary
			}
			if !huge {
				g.linkerInput(path)
			}
		}
	}
}

// linkerInput plans a library. Some, such as libc.so, are scripts that name the real ones.
func (g *group) linkerInput(path string) {
	actual, err := g.file(path)
	if err != nil || g.scanned[actual] {
		return
	}
	if g.object(actual) != nil {
		_ = g.libraries(actual, nil)
		return
	}
	g.scanned[actual] = true
	text := head(actual, 4096)
	if bytes.IndexByte(text, 0) >= 0 || !bytes.Contains(text, []byte("GROUP")) && !bytes.Contains(text, []byte("INPUT")) {
		return
	}
	for _, word := range strings.FieldsFunc(string(text), func(r rune) bool { return strings.ContainsRune(" \t\n(),", r) }) {
		if name, ok := strings.CutPrefix(word, "-l"); ok {
			word = "lib" + name + ".so"
		}
		if !matches(filepath.Base(word), "*.so", "*.so.*", "*.a") {
			continue
		}
		dirs := slices.Concat([]string{filepath.Dir(path)}, g.systemDirs)
		if filepath.IsAbs(word) {
			dirs = []string{"/"}
		}
		for _, dir := range dirs {
			if _, err := os.Stat(filepath.Join(dir, word)); err == nil {
				g.linkerInput(filepath.Join(dir, word))
				break
			}
		}
	}
}
