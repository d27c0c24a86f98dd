package deps

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cordon/internal/durable"
)

// The ecosystems that `cordon deps` fetches for. Each has a directory of this name in Cordon's own cache,
// laid out as the package manager's cache is. Python's has a file HASH/NAME for each distribution.
const (
	Go     = "go"
	NPM    = "npm"
	Python = "python"
)

// ProjectDirs lists the directories of the workspace whose lockfiles count for a step that starts in dir.
func ProjectDirs(root *os.Root, dir string) []string { return projectDirs(root, dir) }

// Held returns the cache paths of the packages in a Go or npm lockfile that a step can get already,
// from the host's cache or from Cordon's own.
func Held(fetched, name string, lockfile []byte) map[string]bool {
	held := map[string]bool{}
	e := ecosystems[slices.IndexFunc(ecosystems, func(e ecosystem) bool { return e.name == name })]
	for _, source := range []string{e.hostCache(), existing(filepath.Join(fetched, name))} {
		if source == "" {
			continue
		}
		for _, p := range e.packages(source, lockfile) {
			if (tree{source: source}).whole(p) && p.genuine() {
				held[p.paths[0]] = true
			}
		}
	}
	return held
}

// record is what the last `cordon deps` left for a workspace. Without one, steps never look at Cordon's cache.
type record struct {
	stamp  string // changes with the set of packages
	python []byte // one cache path a line, which spares every step the reading of Python's large lockfiles
}

const recordName = "fetched"

func readRecord(store string) record {
	data, _ := os.ReadFile(filepath.Join(store, recordName))
	stamp, python, _ := bytes.Cut(data, []byte("\n"))
	return record{string(stamp), python}
}

// Record makes later steps of the workspace look in Cordon's own cache. fetched and store are as in Options,
// and paths holds, for each ecosystem, the cache paths of the packages that the lockfiles name.
func Record(fetched, store string, paths map[string][]string) error {
	// An earlier run may have read the lockfiles of another directory.
	paths[Python] = append(paths[Python], strings.Fields(string(readRecord(store).python))...)
	lines := func(name string) string {
		own := tree{source: filepath.Join(fetched, name)}
		sorted := slices.Compact(slices.Sorted(slices.Values(paths[name])))
		return strings.Join(slices.DeleteFunc(sorted, func(path string) bool { return !own.has(path) }), "\n")
	}
	if err := os.MkdirAll(store, 0o700); err != nil {
		return err
	}
	stamp := sha256.Sum256([]byte(lines(Go) + "\n" + lines(NPM) + "\n" + uvWrapper))
	return durable.WriteFile(filepath.Join(store, recordName), fmt.Appendf(nil, "%x\n%s", stamp, lines(Python)))
}
