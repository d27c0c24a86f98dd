package deps

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"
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
	var lock struct {
		Package []struct{ Name, Version, Checksum string }
	}
	if toml.Unmarshal(lockfile, &lock) != nil {
		return nil
	}
	// Only the public registry: another one needs configuration that steps do not get.
	registries, _ := fs.Glob(os.DirFS(source), "cache/index.crates.io-*")
	for _, p := range lock.Package {
		if p.Checksum == "" || p.Name == "" || strings.ContainsAny(p.Name, "/.\n") || strings.ContainsAny(p.Version, "/\n") {
			continue
		}
		for _, registry := range registries {
			crate, index := registry+"/"+p.Name+"-"+p.Version+".crate", "index/"+filepath.Base(registry)
			all = append(all, pkg{[]string{crate, index + "/config.json", index + "/.cache/" + indexPath(p.Name)}, func() bool {
				data, err := os.ReadFile(filepath.Join(source, crate))
				sum := sha256.Sum256(data)
				return err == nil && hex.EncodeToString(sum[:]) == p.Checksum
			}})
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
