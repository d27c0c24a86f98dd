package snapshot

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"cordon/internal/linkpath"
)

// entry is one path of the image. With no field set, it is a directory.
type entry struct {
	source fs.FileInfo // a host file at the same path
	link   string      // a symbolic link's target
	data   []byte      // a generated file
}

// group is the plan of one layer. Its keys are canonical paths.
type group struct {
	*plan
	entries map[string]entry
	scanned map[string]bool  // files whose needs, and directories whose contents, are planned
	failed  map[string]error // scanned files that lack a library
}

func newGroup(p *plan) *group {
	return &group{plan: p, entries: map[string]entry{}, scanned: map[string]bool{}, failed: map[string]error{}}
}

// keepLinks plans the links that reach followed.
func (g *group) keepLinks(links []string) {
	for _, link := range links {
		if g.automatic && g.inWorkspace(link) {
			continue
		}
		if target, err := os.Readlink(link); err == nil {
			g.entries[link] = entry{link: target}
		}
	}
}

// keep plans the regular file at a path that reach has cleared.
func (g *group) keep(actual string, links []string) error {
	info, err := os.Lstat(actual)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", actual)
	}
	g.keepLinks(links)
	if !g.automatic || !g.inWorkspace(actual) {
		g.entries[actual] = entry{source: info}
	}
	return nil
}

// file plans a host file and the links that lead to it.
func (g *group) file(path string) (actual string, err error) {
	actual, links, err := g.reach(path)
	if err != nil {
		return "", err
	}
	return actual, g.keep(actual, links)
}

// generate plans a file that Cordon writes itself.
func (g *group) generate(path string, data []byte) {
	if dir, links, err := g.reach(filepath.Dir(path)); err == nil {
		g.keepLinks(links)
		g.entries[filepath.Join(dir, filepath.Base(path))] = entry{data: data}
	}
}

// skip says whether to leave out an entry, given its path below the top of a tree.
type skip func(rel string) bool

func without(patterns ...string) skip {
	return func(rel string) bool { return matches(rel, patterns...) }
}

// add plans those of the host's files and trees that exist, with the libraries that they need.
func (g *group) add(paths ...string) {
	for _, path := range paths {
		g.addExcept(path, nil)
	}
}

func (g *group) addExcept(path string, omit skip) {
	actual, links, err := g.reach(path)
	switch {
	case err != nil:
	case !isDir(actual):
		if g.keep(actual, links) == nil {
			_ = g.libraries(actual, nil) // as on the host, a part that lacks a library fails only when used
		}
	case g.ownPrefix(actual):
		g.keepLinks(links)
		(&walk{group: g, top: actual, omit: omit}).dir(actual)
	}
}

// walk plans one tree. It leaves out what the caller cannot read, which no program of theirs can need.
type walk struct {
	*group
	top   string
	omit  skip
	named bool // by the user, rather than known to be part of a toolchain
}

func (w *walk) dir(dir string) {
	if w.scanned[dir] || w.ctx.Err() != nil {
		return
	}
	w.scanned[dir] = true
	entries, err := os.ReadDir(dir)
	if err != nil {
		return
	}
	w.entries[dir] = entry{}
	for _, e := range entries {
		path := filepath.Join(dir, e.Name())
		if w.omit != nil && w.omit(path[len(w.top)+1:]) || w.private(path) || path == w.workspace ||
			e.Name() == ".config" || strings.HasPrefix(e.Name(), ".wh.") {
			continue
		}
		switch {
		case e.IsDir():
			w.dir(path)
		case e.Type() == fs.ModeSymlink:
			w.link(path)
		case e.Type().IsRegular():
			info, err := e.Info()
			if err != nil {
				continue
			}
			w.entries[path] = entry{source: info}
			if info.Mode()&0o111 != 0 || strings.Contains(e.Name(), ".so") || strings.HasSuffix(e.Name(), ".node") {
				_ = w.libraries(path, nil)
			}
			if w.named && info.Mode()&0o111 != 0 {
				_ = w.interpreter(path)
			}
		}
	}
}

// link plans a link in a tree. One that leaves the tree is followed only to installed software.
func (w *walk) link(path string) {
	actual, links, err := w.reach(path)
	if errors.Is(err, errPrivate) {
		return
	}
	w.keepLinks([]string{path})
	if err != nil {
		return
	}
	info, err := os.Stat(actual)
	switch {
	case err != nil:
	case linkpath.Within(w.top, actual):
		w.keepLinks(links)
	case info.IsDir():
		if installed(actual) && strings.Count(actual, "/") > 2 && !linkpath.Within(actual, path) {
			w.add(path)
		}
	case w.named && w.pythonAt(actual) != nil:
		_ = w.program(location{path: path})
	case w.object(actual) != nil,
		// Distributions keep parts of a runtime in /etc, where anyone may read them.
		info.Mode()&0o004 != 0 && (installed(actual) || !w.named && linkpath.Within("/etc", filepath.Dir(actual)) && filepath.Dir(actual) != "/etc"):
		w.add(path)
	}
}

// installed reports whether path is where package managers put software.
func installed(path string) bool {
	return withinAny(path, "/usr", "/bin", "/sbin", "/lib", "/lib64", "/nix/store", "/home/linuxbrew/.linuxbrew") &&
		!withinAny(path, "/usr/local/etc", "/usr/local/var", "/usr/home", "/usr/src")
}
