package boxinit

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"cordon/internal/linkpath"
	"cordon/internal/wire"
)

// checkMounts refuses a box that differs from what was asked for. A daemon mounts by name, so another
// step could have swapped a link in meanwhile, and it adds mounts of its own.
func checkMounts(expected []wire.Expected, sameKernel bool) error {
	all, err := mountinfo.GetMounts(nil)
	if err != nil {
		return fmt.Errorf("list the box's mounts: %w", err)
	}
	table := map[string]*mountinfo.Info{}
	for _, m := range all {
		table[m.Mountpoint] = m
	}
	writable := map[string]bool{"/": false, "/dev": true, "/proc": true, "/sys": true}
	places := map[string]string{}
	scratch := map[string]bool{} // unlike the host's files, it brings no mounts along
	for _, e := range expected {
		place, err := filepath.EvalSymlinks(e.Target) // the image may have a link on the way
		var st unix.Stat_t
		if err == nil {
			err = unix.Stat(place, &st)
		}
		if err == nil && st.Mode&unix.S_IFMT == unix.S_IFDIR && e.Within == "" {
			err = canOpen(place)
		}
		if err != nil {
			return fmt.Errorf("check the mount %s: %w", e.Target, err)
		}
		mount := table[place]
		switch {
		case mount == nil, e.Within != "" && place != places[e.Within]+e.Target[len(e.Within):],
			sameKernel && e.Inode != 0 && (st.Dev != e.Device || st.Ino != e.Inode),
			!sameKernel && e.Pin && !showsItself(mount, table[places[e.Within]]):
			return fmt.Errorf("the engine mounted something else at %s: it was replaced meanwhile, "+
				"or the engine does not share this machine's view of its files; run the step again, or use another engine", e.Target)
		}
		places[e.Target], writable[place], scratch[place] = place, !e.ReadOnly, e.Scratch
	}
	for place, mount := range table {
		above := place
		for _, known := writable[above]; !known; _, known = writable[above] {
			above = path.Dir(above)
		}
		if (!writable[above] || scratch[above] && place != above) && !slices.Contains(strings.Split(mount.Options, ","), "ro") {
			return fmt.Errorf("the engine left %s writable, which was not asked for; "+
				"unmount it on the host, or stop the engine from adding it, or use another engine", place)
		}
	}
	return nil
}

// canOpen makes a security module that would deny a command its files deny the box instead.
func canOpen(dir string) error {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return unix.Close(fd)
}

// showsItself reports whether pin has the files that the mount above it has at that place.
func showsItself(pin, above *mountinfo.Info) bool {
	return above != nil && linkpath.Within(above.Mountpoint, pin.Mountpoint) && pin.Major == above.Major && pin.Minor == above.Minor &&
		pin.Root == path.Join(above.Root, pin.Mountpoint[len(above.Mountpoint):])
}
