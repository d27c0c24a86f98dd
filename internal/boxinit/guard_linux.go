package boxinit

import (
	"fmt"
	"path"
	"slices"
	"sync"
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
	events  int                    // an inotify descriptor, or -1
	made    time.Time
	listen  func() error

	unannounced bool // the files are another kernel's, whose changes may raise no event
}

type fileVersion struct {
	inode uint64
	ctime unix.Timespec
}

func newGuard(spec sandbox.Spec) *guard {
	g := &guard{configs: map[string]fileVersion{}, events: -1, made: time.Now()}
	for _, m := range spec.Mounts {
		if m.Watched {
			g.mounts = append(g.mounts, m.Target)
		}
	}
	for _, name := range spec.Guard.GitConfigs {
		g.configs[name] = fileVersion{}
	}
	g.listen = sync.OnceValue(func() error { return g.subscribe(slices.Concat(g.mounts, spec.Guard.GitConfigs)) })
	return g
}

func (g *guard) subscribe(paths []string) error {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return err
	}
	for _, name := range paths {
		if _, err := unix.InotifyAddWatch(fd, path.Dir(name), unix.IN_MOVE|unix.IN_DELETE); err != nil {
			_ = unix.Close(fd)
			return err
		}
	}
	g.events = fd
	return nil
}

// interval is how soon check must run again if no notification comes. A young box polls,
// because closing a subscription takes the kernel longer than a short command runs.
func (g *guard) interval() time.Duration {
	const young = 20 * time.Millisecond
	if g.unannounced {
		return young
	}
	if len(g.mounts)+len(g.configs) > 0 && (time.Since(g.made) < young || g.listen() != nil) {
		return shortestTick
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
		if data, err := rootfile.ReadPath(name, gitconfig.MaxSize); err == nil {
			if gitconfig.ShowsCredentials(data) {
				return name + " gained a credential outside the step"
			}
			g.configs[name] = fileVersion{st.Ino, st.Ctim}
		}
	}
	return ""
}
