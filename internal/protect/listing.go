package protect

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"cordon/internal/durable"
)

const largeDirectory = 2000 // entries; a smaller one is read in under a millisecond

// settled reports whether the file system's clock has moved on, so that the next change will show.
func settled(changed unix.Timespec) bool {
	tick := 100 * time.Millisecond
	if changed.Nsec == 0 { // it counts whole seconds
		tick = 2 * time.Second
	}
	return time.Since(time.Unix(changed.Unix())) > tick
}

// secretNames lists the names at the top of the workspace that the built-in list hides.
// For a huge directory it keeps the answer until the directory's change time, which no step can set, moves.
func (p *Plan) secretNames() ([]string, error) {
	dir, err := os.Open(p.root)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &st); err != nil {
		return nil, err
	}
	quiet := settled(st.Ctim)
	key := fmt.Sprintln(st.Dev, st.Ino, st.Ctim, p.Policy.Digest(), p.programVersion())
	cache := filepath.Join(p.CacheDir, "secret-names")
	if data, err := os.ReadFile(cache); err == nil {
		if list, ok := strings.CutPrefix(string(data), key); ok {
			return strings.FieldsFunc(list, func(r rune) bool { return r == '/' }), nil
		}
	}
	names, err := dir.Readdirnames(-1)
	if err != nil {
		return nil, err
	}
	large := len(names) > largeDirectory
	names = slices.DeleteFunc(names, func(name string) bool { return !p.Policy.SecretFile(name) })
	slices.Sort(names)
	if large && quiet && os.MkdirAll(p.CacheDir, 0o700) == nil {
		_ = durable.WriteFile(cache, []byte(key+strings.Join(names, "/"))) // without it, the next step reads the directory again
	}
	return names, nil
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
