// Package memo keeps a list of names that is slow to derive from a large file or directory, until that changes.
package memo

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"cordon/internal/durable"
)

// Names returns what derive finds in source, from the file cache if it can. derive also says whether
// it took long enough to be worth keeping. The key is source's change time, which no step can set, and salt.
func Names(cache string, source *os.File, salt string, derive func() (names []string, slow bool, err error)) ([]string, error) {
	var st unix.Stat_t
	if err := unix.Fstat(int(source.Fd()), &st); err != nil {
		return nil, err
	}
	quiet, key := settled(st.Ctim), fmt.Sprintln(st.Dev, st.Ino, st.Ctim, salt)
	if data, err := os.ReadFile(cache); err == nil {
		if list, ok := strings.CutPrefix(string(data), key); ok {
			return strings.FieldsFunc(list, func(r rune) bool { return r == 0 }), nil
		}
	}
	names, slow, err := derive()
	if err == nil && slow && quiet && os.MkdirAll(filepath.Dir(cache), 0o700) == nil {
		_ = durable.WriteFile(cache, []byte(key+strings.Join(names, "\x00"))) // without it, the next step derives them again
	}
	return names, err
}

// settled reports whether the file system's clock has moved on, so that the next change will show.
func settled(changed unix.Timespec) bool {
	tick := 100 * time.Millisecond
	if changed.Nsec == 0 { // it counts whole seconds
		tick = 2 * time.Second
	}
	return time.Since(time.Unix(changed.Unix())) > tick
}
