package boxinit

import (
	"fmt"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"cordon/internal/gitconfig"
	"cordon/internal/rootfile"
	"cordon/sandbox"
)

// guard notices when the host undoes a protection. An editor that saves by renaming detaches the mount on a file.
type guard struct {
	mounts  []string
	configs map[string]fileVersion // the version last found clean
	changed chan struct{}
	blind   bool // without notifications, only polling is left
}

type fileVersion struct {
	inode uint64
	ctime unix.Timespec
}

func newGuard(spec sandbox.Spec) *guard {
	g := &guard{configs: map[string]fileVersion{}, changed: make(chan struct{}, 1)}
	for _, m := range spec.Mounts {
		if m.Watched {
			g.mounts = append(g.mounts, m.Target)
		}
	}
	for _, name := range spec.Guard.GitConfigs {
		g.configs[name] = fileVersion{}
	}
	if paths := slices.Concat(g.mounts, spec.Guard.GitConfigs); len(paths) > 0 {
		g.blind = g.listen(paths) != nil
	}
	return g
}

func (g *guard) listen(paths []string) error {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return err
	}
	events := os.NewFile(uintptr(fd), "inotify")
	for _, name := range paths {
		if _, err := unix.InotifyAddWatch(fd, path.Dir(name), unix.IN_MOVE|unix.IN_DELETE); err != nil {
			_ = events.Close()
			return err
		}
	}
	go func() {
		for buf := make([]byte, 1<<14); ; {
			if _, err := events.Read(buf); err != nil {
				return
			}
			select {
			case g.changed <- struct{}{}:
			default:
			}
		}
	}()
	return nil
}

// interval is how often check must run when no notification comes.
func (g *guard) interval() time.Duration {
	if g.blind {
		return firstTick
	}
	return longestTick
}

// check says which protection is gone, or "".
func (g *guard) check() string {
	for _, name := range g.mounts {
		var st unix.Statx_t
		err := unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, 0, &st)
		if err != nil && !rootfile.Absent(err) {
			return fmt.Sprintf("the protection of %s could not be checked (%v)", name, err)
		}
		if err != nil || st.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 {
			return name + " was replaced or removed outside the step, which took its protection away"
		}
	}
	for name, clean := range g.configs {
		var st unix.Stat_t
		if unix.Lstat(name, &st) != nil || clean == (fileVersion{st.Ino, st.Ctim}) || st.Mode&unix.S_IFMT != unix.S_IFREG {
			continue
		}
		if data, err := os.ReadFile(name); err == nil {
			if gitconfig.ShowsCredentials(data) {
				return name + " gained a credential outside the step"
			}
			g.configs[name] = fileVersion{st.Ino, st.Ctim}
		}
	}
	return ""
}
