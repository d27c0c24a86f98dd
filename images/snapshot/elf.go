package snapshot

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// object is what the dynamic loader reads from an ELF file.
type object struct {
	class   elf.Class
	machine elf.Machine
	interp  string
	needed  []string
	rpath   []string // also applies to the libraries that it loads
	runpath []string
}

// loader finds libraries as the dynamic loader would, without running it.
type loader struct {
	systemDirs []string // from ld.so.conf, then the built-in ones
	userDirs   []string // LD_LIBRARY_PATH: a last resort, so that it changes no other program's layer
	objects    map[string]*object
	native     *object // the shell, which stands for this machine's kind of program
}

func newLoader(h *host) *loader {
	l := &loader{objects: map[string]*object{}}
	usable := func(dirs []string) (kept []string) {
		for _, dir := range dirs {
			if _, _, err := h.reach(dir); err == nil && isDir(dir) && !slices.Contains(kept, dir) {
				kept = append(kept, dir)
			}
		}
		return kept
	}
	l.systemDirs = usable(slices.Concat(h.loaderConfig("/etc/ld.so.conf", 0),
		glob("/", "lib/*-linux-*", "usr/lib/*-linux-*"), []string{"/lib64", "/usr/lib64", "/lib", "/usr/lib", "/usr/local/lib"}))
	l.userDirs = usable(filepath.SplitList(h.vars["LD_LIBRARY_PATH"]))
	l.native = l.object(canonical("/bin/sh"))
	return l
}

func (h *host) loaderConfig(path string, depth int) (dirs []string) {
	for line := range strings.Lines(h.read(path)) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) == 0 || words[0] != "include" {
			dirs = append(dirs, words...)
			continue
		}
		for _, pattern := range words[1:] {
			if !filepath.IsAbs(pattern) {
				pattern = filepath.Join(filepath.Dir(path), pattern)
			}
			for _, file := range glob("/", pattern[1:]) {
				if depth < 8 {
					dirs = append(dirs, h.loaderConfig(file, depth+1)...)
				}
			}
		}
	}
	return dirs
}

// object parses the program or shared library at a canonical path. It is nil for any other file.
func (l *loader) object(actual string) *object {
	o, ok := l.objects[actual]
	if !ok {
		o = readObject(actual)
		l.objects[actual] = o
	}
	return o
}

func readObject(actual string) (o *object) {
	if !isFile(actual) {
		return nil
	}
	f, _, err := openRegular(os.OpenFile, actual)
	if err != nil {
		return nil
	}
	defer func() {
		_ = f.Close()
		if recover() != nil { // debug/elf does not promise to survive malformed input
			o = nil
		}
	}()
	file, err := elf.NewFile(f)
	if err != nil || file.Type != elf.ET_EXEC && file.Type != elf.ET_DYN {
		return nil
	}
	o = &object{class: file.Class, machine: file.Machine}
	for _, prog := range file.Progs {
		if prog.Type == elf.PT_INTERP {
			data, _ := io.ReadAll(io.LimitReader(prog.Open(), 4096))
			o.interp, _, _ = strings.Cut(string(data), "\x00")
		}
	}
	searchPath := func(tag elf.DynTag) []string {
		values, _ := file.DynString(tag)
		origin := filepath.Dir(actual)
		return filepath.SplitList(strings.NewReplacer("$ORIGIN", origin, "${ORIGIN}", origin).Replace(strings.Join(values, ":")))
	}
	o.needed, _ = file.DynString(elf.DT_NEEDED)
	if o.runpath = searchPath(elf.DT_RUNPATH); len(o.runpath) == 0 {
		o.rpath = searchPath(elf.DT_RPATH)
	}
	return o
}

func (o *object) loads(lib *object) bool {
	return o != nil && lib != nil && o.class == lib.class && o.machine == lib.machine
}

// libraries plans the loader and the closure of libraries for a file, if it is an ELF object.
// It plans all that it can find, and reports the first that it cannot.
func (g *group) libraries(actual string, inherited []string) (err error) {
	o := g.object(actual)
	if o == nil || g.scanned[actual] {
		return g.failed[actual]
	}
	g.scanned[actual] = true
	missing := func(what, name string) error {
		return fmt.Errorf("%s needs the %s %q, which is not installed where the loader looks; install it, or set LD_LIBRARY_PATH", actual, what, name)
	}
	untrusted := g.inWorkspace(actual)
	if o.interp != "" {
		allowed := !untrusted || installed(canonical(o.interp)) && matches(filepath.Base(o.interp), "ld*.so*")
		if !allowed || g.library(o, o.interp, false) == "" {
			err = missing("loader", o.interp)
		}
	}
	inherited = slices.Concat(o.rpath, inherited)
	own := inherited
	if len(o.runpath) > 0 {
		own = o.runpath
	}
	if untrusted {
		inherited = nil // a system library must not search where the workspace says
	}
	for _, name := range o.needed {
		lib := g.search(o, name, own, untrusted)
		if lib == "" {
			err = cmp.Or(err, missing("library", name))
			continue
		}
		err = cmp.Or(err, g.libraries(lib, inherited))
	}
	if err != nil {
		g.failed[actual] = err
	}
	return err
}

// search plans the library that o would get for name. A workspace's object
// reaches only its neighbours in the workspace and the system's libraries.
func (g *group) search(o *object, name string, own []string, untrusted bool) string {
	if strings.Contains(name, "/") {
		return g.library(o, name, untrusted)
	}
	for _, dir := range own {
		if lib := g.library(o, dir+"/"+name, untrusted); lib != "" {
			return lib
		}
	}
	dirs := g.systemDirs
	if !untrusted {
		dirs = slices.Concat(dirs, g.userDirs)
	}
	for _, dir := range dirs {
		if lib := g.library(o, dir+"/"+name, false); lib != "" {
			return lib
		}
	}
	return ""
}

// library plans path if o can load it, and returns its canonical form.
func (g *group) library(o *object, path string, inWorkspace bool) string {
	if !isFile(path) {
		return ""
	}
	actual, links, err := g.reach(path)
	allowed := err == nil
	if inWorkspace {
		allowed = errors.Is(err, errWorkspace) && g.inWorkspace(actual)
	}
	if !allowed || !o.loads(g.object(actual)) || g.keep(actual, links) != nil {
		return ""
	}
	return actual
}

// systemLibraries plans libraries that programs load by name while they run.
func (g *group) systemLibraries(names string) {
	for _, name := range strings.Fields(names) {
		if lib := g.search(g.native, name, nil, false); lib != "" {
			_ = g.libraries(lib, nil)
		}
	}
}
