package deps

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"cordon/internal/rootfile"
)

var goModules = ecosystem{
	name:      Go,
	lockfiles: []string{"go.sum", "go.work.sum"},
	env:       []string{"GOMODCACHE=" + mountDir + "go"},
	source: func() string {
		first, _, _ := strings.Cut(cmp.Or(GoSetting("GOPATH"), underHome("go")), ":")
		return cmp.Or(GoSetting("GOMODCACHE"), filepath.Join(first, "pkg/mod"))
	},
	packages: goPackages,
}

// GoSetting reads a variable as the go command does: from the environment, or from `go env -w`.
func GoSetting(name string) string {
	if value := os.Getenv(name); value != "" {
		return value
	}
	config, _ := os.UserConfigDir()
	data, _ := os.ReadFile(cmp.Or(os.Getenv("GOENV"), filepath.Join(config, "go/env")))
	for line := range strings.Lines(string(data)) {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func goPackages(source string, sums []byte) (all []pkg) {
	for line := range strings.Lines(string(sums)) {
		fields := strings.Fields(line)
		if len(fields) != 3 {
			continue
		}
		version, onlyMod := strings.CutSuffix(fields[1], "/go.mod")
		path, pathErr := module.EscapePath(fields[0])
		version, versionErr := module.EscapeVersion(version)
		if pathErr != nil || versionErr != nil {
			continue
		}
		download, want := "cache/download/"+path+"/@v/"+version, fields[2]
		if onlyMod {
			all = append(all, pkg{[]string{download + ".mod", download + ".info"}, func() bool {
				data, err := os.ReadFile(filepath.Join(source, download+".mod"))
				sum := sha256.Sum256(fmt.Appendf(nil, "%x  go.mod\n", sha256.Sum256(data)))
				return err == nil && "h1:"+base64.StdEncoding.EncodeToString(sum[:]) == want
			}, ""})
			continue
		}
		all = append(all, pkg{[]string{path + "@" + version, download + ".ziphash", download + ".zip"}, func() bool {
			sum, _ := os.ReadFile(filepath.Join(source, download+".ziphash"))
			return strings.TrimSpace(string(sum)) == want
		}, download + ".partial"})
	}
	return all
}

func goWorkModules(root *os.Root, dir string) (dirs []string) {
	data, err := rootfile.Read(root, filepath.Join(dir, "go.work"), 1<<20)
	if err != nil {
		return nil
	}
	work, err := modfile.ParseWork("go.work", data, nil)
	if err != nil {
		return nil
	}
	for _, use := range work.Use {
		if used := filepath.Join(dir, use.Path); filepath.IsLocal(used) {
			dirs = append(dirs, used)
		}
	}
	return dirs
}
