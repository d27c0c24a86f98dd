package protect

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"cordon/internal/memo"
)

const largeDirectory = 2000 // entries; a smaller one is read in under a millisecond

// secretNames lists the names at the top of the workspace that the built-in list hides.
func (p *Plan) secretNames() ([]string, error) {
	dir, err := os.Open(p.root)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return memo.Names(filepath.Join(p.CacheDir, "secret-names"), dir, fmt.Sprint(p.Policy.Digest(), p.programVersion()), func() ([]string, bool, error) {
		names, err := dir.Readdirnames(-1)
		large := len(names) > largeDirectory
		names = slices.DeleteFunc(names, func(name string) bool { return !p.Policy.SecretFile(name) })
		slices.Sort(names)
		return names, large, err
	})
}

// programVersion changes when Cordon, and perhaps its built-in list, is replaced.
func (p *Plan) programVersion() (version []unix.Timespec) {
	for _, name := range p.Own {
		var st unix.Stat_t
		_ = unix.Stat(name, &st)
		version = append(version, st.Ctim)
	}
	return version
}
