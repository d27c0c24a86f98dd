package deps

import (
	_ "embed" // for uvWrapper
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// The caches of pip and uv are private formats, so Python's packages come only from Cordon's own.
var python = ecosystem{
	name:     Python,
	env:      []string{"PIP_FIND_LINKS=" + mountDir + Python + "/all"},
	packages: pythonPackages,
	arrange:  arrangePython,
}

//go:embed uv.sh
var uvWrapper string

// pythonPackages reads the record's list. A path starts with the file's hash, which proves that the lockfile knew it.
func pythonPackages(_ string, list []byte) (all []pkg) {
	for name := range strings.SplitSeq(string(list), "\n") {
		all = append(all, pkg{[]string{name}, func() bool { return true }, ""})
	}
	return all
}

// arrangePython gathers the distributions in the one directory that installers search.
func arrangePython(files string, _ [][]byte) error {
	names, err := fs.Glob(os.DirFS(files), "????*/*") // not all/ or bin/
	if err != nil || len(names) == 0 {
		return err
	}
	all, bin := filepath.Join(files, "all"), filepath.Join(files, "bin")
	if err := errors.Join(os.MkdirAll(all, 0o755), os.MkdirAll(bin, 0o755)); err != nil {
		return err
	}
	for _, name := range names {
		if err := os.Symlink("../"+name, filepath.Join(all, filepath.Base(name))); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return os.WriteFile(filepath.Join(bin, "uv"), []byte(uvWrapper), 0o755)
}
