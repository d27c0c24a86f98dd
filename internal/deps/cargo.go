package deps

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

var cargo = ecosystem{
	name:      "cargo",
	lockfiles: []string{"Cargo.lock"},
	source:    func() string { return filepath.Join(cmp.Or(os.Getenv("CARGO_HOME"), underHome(".cargo")), "registry") },
	packages:  cargoPackages,
	links: func(fs.FS) map[string]string {
		return map[string]string{"cargo/registry/cache": "cache", "cargo/registry/index": "index"}
	},
}

func cargoPackages(source string, lockfile []byte) (all []pkg) {
	// Only the public registry: another one needs configuration that steps do not get.
	registries, _ := fs.Glob(os.DirFS(source), "cache/index.crates.io-*")
	for _, p := range crates(lockfile) {
		if p.Checksum == "" || p.Name == "" || strings.ContainsAny(p.Name, "/.\n") || strings.ContainsAny(p.Version, "/\n") {
			continue
		}
		for _, registry := range registries {
			crate, index := registry+"/"+p.Name+"-"+p.Version+".crate", "index/"+filepath.Base(registry)
			all = append(all, pkg{[]string{crate, index + "/config.json", index + "/.cache/" + indexPath(p.Name)}, func() bool {
				data, err := os.ReadFile(filepath.Join(source, crate))
				sum := sha256.Sum256(data)
				return err == nil && hex.EncodeToString(sum[:]) == p.Checksum
			}, ""})
		}
	}
	return all
}

type crate struct{ Name, Version, Checksum string }

// crates reads the lines that Cargo writes. A TOML parser would recurse without bound on a hostile file.
func crates(lockfile []byte) (all []crate) {
	var c crate
	for line := range strings.Lines(string(lockfile)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " = ")
		switch value = strings.Trim(value, `"`); key {
		case "name":
			c = crate{Name: value}
		case "version":
			c.Version = value
		case "checksum":
			c.Checksum = value
			all = append(all, c)
		}
	}
	return all
}

func indexPath(name string) string {
	switch name = strings.ToLower(name); len(name) {
	case 1:
		return "1/" + name
	case 2:
		return "2/" + name
	case 3:
		return "3/" + name[:1] + "/" + name
	}
	return name[:2] + "/" + name[2:4] + "/" + name
}
