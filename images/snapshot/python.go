package snapshot

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/linkpath"
)

// manylinux lists the libraries that a native wheel may expect of any system.
const manylinux = `libgcc_s.so.1 libstdc++.so.6 libm.so.6 libmvec.so.1 libdl.so.2 librt.so.1 libnsl.so.1 libutil.so.1
	libpthread.so.0 libresolv.so.2 libanl.so.1 libz.so.1 libexpat.so.1 libatomic.so.1 libcrypt.so.1 libgomp.so.1
	libX11.so.6 libXext.so.6 libXrender.so.1 libICE.so.6 libSM.so.6 libGL.so.1
	libgobject-2.0.so.0 libgthread-2.0.so.0 libglib-2.0.so.0`

// cpython is one installation of Python.
type cpython struct {
	actual  string // the interpreter
	prefix  string
	version string   // as in directory names: python3.12
	stdlib  []string // under lib, lib64 or both
}

// pythonAt returns the installation whose interpreter is at a canonical path, or nil.
// It is the test that keeps a workspace's links and files from naming anything else.
func (p *plan) pythonAt(actual string) *cpython {
	name := filepath.Base(actual)
	if !matches(name, "python", "python[23]", "python[23].[0-9]*", "pypy3*") || p.inWorkspace(actual) || !isExecutable(actual) || p.object(actual) == nil {
		return nil
	}
	py := &cpython{actual: actual, prefix: prefixOf(actual)}
	found := glob(py.prefix, "lib/python[23].*/os.py", "lib64/python[23].*/os.py", "lib/pypy3*/os.py")
	for _, landmark := range found {
		dir := filepath.Dir(landmark)
		version := filepath.Base(dir)
		_, _, err := p.reach(landmark)
		if err != nil || py.version != "" && version != py.version {
			continue
		}
		if version == strings.TrimRight(name, "dm") || sameFile(actual, filepath.Join(filepath.Dir(actual), version)) ||
			len(found) == 1 && strings.HasPrefix(version, name) {
			py.version, py.stdlib = version, append(py.stdlib, dir)
		}
	}
	if py.version == "" {
		return nil
	}
	return py
}

// python plans a Python that the user named, with its installed packages.
func (p *plan) python(at location, actual string) (bool, error) {
	env := prefixOf(at.path)
	if v, ok := p.readVirtualenv(env); ok && matches(filepath.Base(at.path), "python*", "pypy*") && p.ownPrefix(canonical(env)) {
		// A virtualenv outside the workspace, such as a pipx tool's, is part of the program.
		p.once["python"] = true
		p.virtualenv(v)
		g := p.group("virtualenv " + canonical(env))
		g.add(glob(env, "pyvenv.cfg", "bin/*", "lib*/py*[0-9t]")...)
		return true, g.executable(at)
	}
	py := p.pythonAt(actual)
	if py == nil {
		return false, nil
	}
	p.once["python"] = true
	err := p.pythonRuntime(py)
	p.sitePackages(py)
	p.pythonNames(py, at)
	return true, err
}

// pythonRuntime plans an interpreter and its standard library.
func (p *plan) pythonRuntime(py *cpython) error {
	g := p.group("python " + py.actual)
	if p.first("python " + py.actual) {
		for _, dir := range py.stdlib {
			g.addExcept(dir, func(rel string) bool {
				return matches(rel, "test", "site-packages", "dist-packages", "config*/libpython*.a") || optimized(rel)
			})
		}
		g.add(glob(py.prefix, "include/"+py.version, "include/"+py.version+"m", "lib/lib"+py.version+"*.so*", "share/python-wheels")...)
		g.systemLibraries(manylinux)
	}
	return g.executable(location{path: py.actual})
}

func optimized(rel string) bool {
	return strings.HasSuffix(rel, ".opt-1.pyc") || strings.HasSuffix(rel, ".opt-2.pyc") || strings.HasSuffix(rel, ".pyo")
}

// pythonNames plans the interpreter's usual names, beside at and in its own directory.
func (p *plan) pythonNames(py *cpython, at location) {
	p.expose(at)
	paths := []string{at.path}
	for _, dir := range []string{filepath.Dir(at.path), filepath.Dir(py.actual)} {
		paths = append(paths, glob(dir, "python", "python[23]", py.version)...)
	}
	for _, path := range paths {
		if sameFile(path, py.actual) {
			if actual, links, err := p.reach(path); err == nil && actual == py.actual {
				p.group(programsLayer).keepLinks(links)
			} else {
				p.group(programsLayer).add(path)
			}
		}
	}
}

// siteDirs lists where an installation's packages are, by its own layout and by the distributions'.
func (py *cpython) siteDirs() []string {
	dirs := glob(py.prefix, "lib*/"+py.version+"/*-packages")
	if py.prefix == "/usr" {
		dirs = append(dirs, glob("/usr", "lib/"+py.version[:len("python3")]+"/dist-packages", "local/lib*/"+py.version+"/*-packages")...)
	}
	return dirs
}

// sitePackages plans an installation's packages and the commands that they installed.
func (p *plan) sitePackages(py *cpython) {
	if !p.first("packages " + py.actual) {
		return
	}
	g := p.group("python packages " + py.actual)
	for _, site := range py.siteDirs() {
		g.addExcept(site, optimized)
		bin := filepath.Join(prefixOf(filepath.Dir(site)), "bin")
		for _, name := range p.commands(site) {
			g.add(filepath.Join(bin, name))
		}
	}
}

// commands lists the programs that the packages in site say they installed.
func (h *host) commands(site string) (names []string) {
	for _, record := range glob(site, "*.dist-info/RECORD") {
		for line := range strings.Lines(h.read(record)) {
			if rest, ok := strings.CutPrefix(line, "../../../bin/"); ok {
				name, _, _ := strings.Cut(rest, ",")
				names = append(names, name)
			}
		}
	}
	for _, file := range glob(site, "*-info/entry_points.txt") {
		_, section, _ := strings.Cut(h.read(file), "[console_scripts]")
		section, _, _ = strings.Cut(section, "\n[")
		for name := range settings(section) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !plainName(name) })
}

// userPackages plans what `pip install --user` put behind a script. A step has
// another home directory, so a .pth file leads the interpreter there.
func (g *group) userPackages(script string) {
	words := shebang(script)
	if len(words) == 0 || isFile(prefixOf(words[0])+"/pyvenv.cfg") {
		return
	}
	actual, _, err := g.reach(words[0])
	if py := g.pythonAt(actual); err == nil && py != nil {
		user := filepath.Join(g.home, ".local/lib", py.version, "site-packages")
		if sites := py.siteDirs(); len(sites) > 0 && isDir(user) {
			g.addExcept(user, optimized)
			g.generate(sites[len(sites)-1]+"/cordon-user-site.pth", []byte(user+"\n"))
		}
	}
}

// virtualenv is what a virtualenv needs from the host.
type virtualenv struct {
	base       *cpython
	links      []string // on the way to the interpreter, outside the workspace
	systemSite bool
}

// virtualenvs finds the workspace's virtualenvs and the active one.
func (p *plan) virtualenvs() (found []virtualenv) {
	for _, dir := range p.virtualenvDirs() {
		if v, ok := p.readVirtualenv(dir); ok {
			found = append(found, v)
		}
	}
	return found
}

func (h *host) virtualenvDirs() (dirs []string) {
	if dir := h.vars["VIRTUAL_ENV"]; filepath.IsAbs(dir) {
		dirs = append(dirs, dir)
	}
	for _, project := range h.projectDirs() {
		for _, name := range virtualenvNames {
			dirs = append(dirs, filepath.Join(project, name))
		}
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return !isFile(dir + "/pyvenv.cfg") })
}

var virtualenvNames = []string{".venv", "venv", ".env"}

// readVirtualenv follows an untrusted virtualenv to an installed Python, and to nothing else.
func (p *plan) readVirtualenv(dir string) (virtualenv, bool) {
	if !isFile(dir + "/pyvenv.cfg") {
		return virtualenv{}, false
	}
	config := settings(p.read(dir + "/pyvenv.cfg"))
	candidates := glob(dir, "bin/python", "bin/python3")
	// The interpreter looks for its library from home, and one made with --copies has no link to follow.
	if home := config["home"]; filepath.IsAbs(home) {
		for _, lib := range glob(dir, "lib/python*") {
			candidates = append(candidates, filepath.Join(home, filepath.Base(lib)))
		}
		candidates = append(candidates, filepath.Join(home, "python3"), filepath.Join(home, "python"))
	}
	v := virtualenv{systemSite: strings.EqualFold(config["include-system-site-packages"], "true")}
	for _, path := range candidates {
		if next, ok := p.interpreterBehind(path); ok && (v.base == nil || v.base.actual == next.base.actual) {
			v.base, v.links = next.base, append(v.links, next.links...)
		}
	}
	return v, v.base != nil
}

// interpreterBehind accepts an untrusted path if it ends at an installed Python.
func (p *plan) interpreterBehind(path string) (virtualenv, bool) {
	actual, links, err := p.reach(path)
	if err != nil && !errors.Is(err, errWorkspace) {
		return virtualenv{}, false
	}
	v := virtualenv{base: p.pythonAt(actual)}
	for _, link := range links {
		// A detour through ".." would otherwise bring in links that have nothing to do with Python.
		leadsOn := func(next string) bool { return linkpath.Within(canonical(link), next) }
		if !p.inWorkspace(link) && (leadsOn(actual) || slices.ContainsFunc(links, leadsOn)) {
			v.links = append(v.links, link)
		}
	}
	return v, v.base != nil
}

// virtualenv plans the interpreter that v stands on.
func (p *plan) virtualenv(v virtualenv) {
	_ = p.pythonRuntime(v.base) // if it lacks a library, it fails inside as it does here
	p.group(programsLayer).keepLinks(v.links)
	p.pythonNames(v.base, location{path: v.base.actual, rank: offPath})
	if v.systemSite {
		p.sitePackages(v.base)
	}
}
