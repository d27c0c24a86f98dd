package nolink

import (
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// chmod goes through /proc, since fchmodat can leave a link alone only from Linux 6.6 on.
func chmod(dir int, name string, mode uint32) error {
	fd, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode)
}

func renameNew(dir int, name, as string) error {
	return unix.Renameat2(dir, name, dir, as, unix.RENAME_NOREPLACE)
}

func exchange(dir int, a, b string) error {
	return unix.Renameat2(dir, a, dir, b, unix.RENAME_EXCHANGE)
}

// Clone makes a new file that shares the blocks of f, where the file system can. Otherwise the file is empty.
func (d Dir) Clone(name string, mode uint32, f File) (made File, cloned bool, err error) {
	made, err = d.Create(name, mode)
	return made, err == nil && unix.IoctlFileClone(made.fd, f.fd) == nil, err
}

// SyncAll flushes the whole file system that holds the directory.
func (d Dir) SyncAll() error { return d.failed("sync", ".", unix.Syncfs(d.fd)) }

func (d Dir) isMountPoint(name string) bool {
	var st unix.Statx_t
	return unix.Statx(d.fd, name, unix.AT_SYMLINK_NOFOLLOW, 0, &st) == nil && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// Born returns when name was made, in Unix nanoseconds, or 0 if the file system does not say.
func (d Dir) Born(name string) int64 {
	var st unix.Statx_t
	if unix.Statx(d.fd, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &st) != nil || st.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return time.Unix(st.Btime.Sec, int64(st.Btime.Nsec)).UnixNano()
}
