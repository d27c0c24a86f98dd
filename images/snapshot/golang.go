package snapshot

import (
	"cmp"
	"fmt"
	"go/version"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// golang plans a Go installation, and the C compiler that cgo and the race detector need.
func (p *plan) golang(at location, actual string) (bool, error) {
	root := prefixOf(actual)
	if !matches(filepath.Base(actual), "go", "gofmt") {
		return false, nil
	}
	if !isDir(root + "/src/runtime") {
		// A distribution may install the command apart from its tree.
		roots := append(glob(root, "lib/go", "lib/golang"), p.vars["GOROOT"])
		i := slices.IndexFunc(roots, func(dir string) bool { return filepath.IsAbs(dir) && isDir(dir+"/src/runtime") })
		if i < 0 {
			return false, nil
		}
		root = roots[i]
	}
	if newer := p.newerGo(root); newer != "" {
		root, at.path = newer, filepath.Join(newer, "bin", filepath.Base(actual))
	}
	if !p.ownPrefix(canonical(root)) {
		return true, fmt.Errorf("its GOROOT is %s, which holds more than Go; install Go in a directory of its own", root)
	}
	g := p.group("go " + root)
	if p.first("go " + root) {
		// go.env can hold a proxy's password. Without it, Go also never tries to fetch a toolchain.
		g.add(glob(root, "VERSION", "bin/go", "bin/gofmt", "api", "doc", "lib", "misc", "pkg", "src")...)
		if cc, err := p.locate("gcc"); err == nil {
			_ = p.compilerOnly(cc)
		} else if cc, err := p.locate("cc"); err == nil {
			_ = p.compilerOnly(cc)
		}
	}
	// The names live outside the toolchain's layer, which is then the same however Go was found.
	names := p.group(programsLayer)
	for _, name := range []string{"go", "gofmt"} {
		if _, links, err := p.reach(filepath.Join(filepath.Dir(at.path), name)); err == nil {
			names.keepLinks(links)
		}
	}
	return true, g.executable(at)
}

// newerGo returns the cached toolchain that the go command at root would switch to, or "".
func (h *host) newerGo(root string) string {
	local, _, _ := strings.Cut(h.read(root+"/VERSION"), "\n")
	minimum, preferred := h.goWanted()
	if pinned, _, _ := strings.Cut(h.goSetting("GOTOOLCHAIN"), "+"); version.IsValid(pinned) {
		preferred = pinned
	} else if version.Compare(preferred, local) <= 0 {
		preferred = ""
	}
	gopath, _, _ := strings.Cut(h.goSetting("GOPATH"), ":")
	cache := cmp.Or(h.goSetting("GOMODCACHE"), cmp.Or(gopath, h.home+"/go")+"/pkg/mod")

	// The workspace only picks from this listing; its text never becomes a path.
	const prefix, suffix = "toolchain@v0.0.1-", ".linux-" + runtime.GOARCH
	var best, bestVersion string
	for _, dir := range glob(cache, "golang.org/"+prefix+"go*"+suffix) {
		v := strings.TrimSuffix(strings.TrimPrefix(filepath.Base(dir), prefix), suffix)
		if _, _, err := h.reach(dir); err != nil || !isExecutable(dir+"/bin/go") || version.Compare(v, minimum) < 0 {
			continue
		}
		if v == preferred {
			return dir
		}
		if version.Compare(local, minimum) < 0 && (best == "" || version.Compare(v, bestVersion) < 0) {
			best, bestVersion = dir, v
		}
	}
	return best
}

// goWanted reads the go and toolchain lines that apply in the current directory.
func (h *host) goWanted() (minimum, preferred string) {
	for _, name := range []string{"go.work", "go.mod"} {
		for _, dir := range h.projectDirs() {
			text := h.read(filepath.Join(dir, name))
			if text == "" {
				continue
			}
			for line := range strings.Lines(text) {
				line, _, _ = strings.Cut(line, "//")
				switch words := strings.Fields(line); {
				case len(words) == 2 && words[0] == "go":
					minimum = "go" + words[1]
				case len(words) == 2 && words[0] == "toolchain":
					preferred = words[1]
				}
			}
			return minimum, preferred
		}
	}
	return "", ""
}

// goSetting is what `go env` would print for a variable that the user has set.
func (h *host) goSetting(name string) string {
	file := cmp.Or(h.vars["GOENV"], h.dirVar("XDG_CONFIG_HOME", ".config")+"/go/env")
	return cmp.Or(h.vars[name], settings(h.read(file))[name])
}

// settings parses lines of the form key = value.
func settings(text string) map[string]string {
	values := map[string]string{}
	for line := range strings.Lines(text) {
		if key, value, ok := strings.Cut(line, "="); ok {
			values[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return values
}
