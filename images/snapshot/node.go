package snapshot

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
)

// node plans Node.js with the package managers that come with it.
func (p *plan) node(at location, actual string) (bool, error) {
	if !matches(filepath.Base(actual), "node", "nodejs") || p.object(actual) == nil {
		return false, nil
	}
	g := p.group("node " + actual)
	if err := g.executable(at); err != nil || !p.first("node "+actual) {
		return true, err
	}
	g.systemLibraries("libstdc++.so.6") // for native add-ons
	for _, name := range []string{"npm", "npx", "corepack"} {
		tool, err := p.locate(name)
		if beside := filepath.Join(filepath.Dir(at.path), name); (err != nil || at.rank == offPath) && isExecutable(beside) {
			tool, err = location{path: beside, rank: at.rank}, nil
		}
		if err != nil {
			continue
		}
		if script, err := g.file(tool.path); err == nil {
			g.expose(tool)
			if root := p.packageRoot(script); root != "" {
				g.addExcept(root, without("docs", "man"))
			}
		}
	}
	// Debian splits Node's own modules and npm's dependencies into these.
	if prefixOf(actual) == "/usr" {
		g.add(glob("/usr", "share/nodejs", "share/node_modules", "share/npm", "lib/nodejs", "lib/*-linux-*/nodejs", "bin/nodejs")...)
	}
	return true, nil
}

// packageRoot is the directory of the installed Node package that a program belongs to, or "".
func (h *host) packageRoot(actual string) string {
	for _, marker := range []string{"/node_modules/", "/share/nodejs/"} {
		if before, rest, ok := strings.Cut(actual, marker); ok {
			parts := strings.SplitN(rest, "/", 3)
			if strings.HasPrefix(rest, "@") && len(parts) == 3 {
				return before + marker + parts[0] + "/" + parts[1]
			}
			return before + marker + parts[0]
		}
	}
	// Yarn and npm also ship as plain archives.
	var manifest struct{ Name string }
	if root := prefixOf(actual); json.Unmarshal([]byte(h.read(root+"/package.json")), &manifest) == nil && matches(manifest.Name, "yarn", "pnpm", "npm") {
		return root
	}
	return ""
}

// corepack plans the Yarn or pnpm that Corepack's shim would take from its cache.
// A step has another home directory, so a script that runs it takes the shim's place.
func (p *plan) corepack(at location, actual string) (bool, error) {
	name := filepath.Base(at.path)
	if !matches(name, "yarn", "pnpm") || filepath.Base(p.packageRoot(actual)) != "corepack" {
		return false, nil
	}
	script, err := p.corepackScript(name)
	if err != nil {
		return true, err
	}
	g := p.group(programsLayer)
	g.tools("node")
	g.add(strings.TrimSuffix(filepath.Dir(script), "/bin"))
	g.generate(at.path, forwarder("node", script))
	g.expose(at)
	return true, nil
}

func (h *host) corepackScript(name string) (string, error) {
	cache := h.vars["COREPACK_HOME"]
	if cache == "" {
		cache = h.dirVar("XDG_CACHE_HOME", ".cache") + "/node/corepack"
	}
	var known map[string]string
	_ = json.Unmarshal([]byte(h.read(cache+"/lastKnownGood.json")), &known)
	version := known[name]
	for _, dir := range h.upward() {
		if v, ok := strings.CutPrefix(h.packageJSON(dir).PackageManager, name+"@"); ok {
			version = v
			break
		}
	}
	version, _, _ = strings.Cut(version, "+")
	for _, dir := range []string{cache + "/v1/" + name, cache + "/" + name} {
		if root := pickVersion(dir, version); root != "" {
			if scripts := glob(root, "bin/"+name+".*js", name+".js"); len(scripts) > 0 {
				return scripts[0], nil
			}
		}
	}
	return "", fmt.Errorf("%s %q is not in Corepack's cache; run `corepack install` first", name, version)
}

type packageJSON struct {
	PackageManager string
	Volta          map[string]string
}

func (h *host) packageJSON(dir string) (manifest packageJSON) {
	_ = json.Unmarshal([]byte(h.read(filepath.Join(dir, "package.json"))), &manifest) // a malformed one selects nothing
	return manifest
}
