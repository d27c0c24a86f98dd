// Package nolink works on files below a directory, and follows no link at all.
//
// os.Root keeps a path inside its root but follows links within it. While a step can change
// the tree, that would lead a copy to a hidden file, or a write to a protected one.
package nolink

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	dirFlags  = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fileFlags = unix.O_NOFOLLOW | unix.O_CLOEXEC | unix.O_NONBLOCK | unix.O_NOCTTY
)

// Dir is an open directory. The names that its methods take hold no slash.
type Dir struct {
	fd   int
	path string
}

// Open opens the directory at a canonical path.
func Open(path string) (Dir, error) {
	fd, err := unix.Open(path, dirFlags, 0)
	return Dir{fd, path}, failed("open", path, err)
}

func failed(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

func (d Dir) failed(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return failed(op, d.Path(name), err)
}

// Path is for messages.
func (d Dir) Path(name string) string { return strings.TrimSuffix(d.path+"/"+name, "/.") }

// Close closes the directory.
func (d Dir) Close() { _ = unix.Close(d.fd) }

// Sync flushes the directory's entries to disk.
func (d Dir) Sync() error { return d.failed("sync", ".", unix.Fsync(d.fd)) }

// Sub opens a subdirectory. A link is not a directory.
func (d Dir) Sub(name string) (Dir, error) {
	fd, err := unix.Openat(d.fd, name, dirFlags, 0)
	if errors.Is(err, unix.ELOOP) {
		err = unix.ENOTDIR
	}
	return Dir{fd, d.Path(name)}, d.failed("open", name, err)
}

// Names lists the directory, in no order. It works once.
func (d Dir) Names() (names []string, err error) {
	var buf [16 << 10]byte
	for {
		n, err := unix.ReadDirent(d.fd, buf[:])
		if n <= 0 {
			return names, d.failed("list", ".", err)
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

// Stat describes name itself.
func (d Dir) Stat(name string) (st unix.Stat_t, err error) {
	err = unix.Fstatat(d.fd, name, &st, unix.AT_SYMLINK_NOFOLLOW)
	return st, d.failed("look at", name, err)
}

// Readlink returns a link's target.
func (d Dir) Readlink(name string) (string, error) {
	var buf [unix.PathMax]byte
	n, err := unix.Readlinkat(d.fd, name, buf[:])
	return string(buf[:max(n, 0)]), d.failed("read the link", name, err)
}

// Open opens name for reading, and does not wait if it is a pipe.
func (d Dir) Open(name string) (File, error) {
	fd, err := unix.Openat(d.fd, name, unix.O_RDONLY|fileFlags, 0)
	return File{fd, d, name}, d.failed("open", name, err)
}

// Create makes a new file.
func (d Dir) Create(name string, mode uint32) (File, error) {
	fd, err := unix.Openat(d.fd, name, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|fileFlags, mode)
	return File{fd, d, name}, d.failed("create", name, err)
}

// Mkdir makes a directory that only its owner can enter.
func (d Dir) Mkdir(name string) error { return d.MkdirMode(name, 0o700) }

// MkdirMode makes a directory with the mode, less the umask.
func (d Dir) MkdirMode(name string, mode uint32) error {
	return d.failed("make", name, unix.Mkdirat(d.fd, name, mode))
}

// Unlink removes anything but a directory.
func (d Dir) Unlink(name string) error { return d.failed("remove", name, unix.Unlinkat(d.fd, name, 0)) }

// Rmdir removes an empty directory.
func (d Dir) Rmdir(name string) error {
	return d.failed("remove", name, unix.Unlinkat(d.fd, name, unix.AT_REMOVEDIR))
}

// Writable reports whether the user may write name.
func (d Dir) Writable(name string) bool { return unix.Faccessat(d.fd, name, unix.W_OK, 0) == nil }

// Replace renames name, whether or not as exists.
func (d Dir) Replace(name, as string) error {
	return d.failed("replace", as, unix.Renameat(d.fd, name, d.fd, as))
}

// Symlink makes a link.
func (d Dir) Symlink(target, name string) error {
	return d.failed("make the link", name, unix.Symlinkat(target, d.fd, name))
}

// Link gives the file name another name.
func (d Dir) Link(name string, to Dir, as string) error {
	return to.failed("link", as, unix.Linkat(d.fd, name, to.fd, as, 0))
}

// Chown changes the owner of name itself.
func (d Dir) Chown(name string, uid, gid uint32) error {
	return d.failed("change the owner of", name, unix.Fchownat(d.fd, name, int(uid), int(gid), unix.AT_SYMLINK_NOFOLLOW))
}

// Chmod changes the mode of name, unless it is a link.
func (d Dir) Chmod(name string, mode uint32) error {
	return d.failed("change the mode of", name, chmod(d.fd, name, mode))
}

// Touch sets the times of name itself, in Unix nanoseconds.
func (d Dir) Touch(name string, modified int64) error {
	t := unix.NsecToTimespec(modified)
	return d.failed("set the time of", name, unix.UtimesNanoAt(d.fd, name, []unix.Timespec{t, t}, unix.AT_SYMLINK_NOFOLLOW))
}

// Rename fails if as exists.
func (d Dir) Rename(name, as string) error {
	err := renameNew(d.fd, name, as)
	if errors.Is(err, unix.EINVAL) { // a network file system cannot look and rename in one call
		if _, err = d.Stat(as); err == nil {
			err = unix.EEXIST
		} else {
			err = unix.Renameat(d.fd, name, d.fd, as)
		}
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: d.Path(name), New: as, Err: err}
	}
	return nil
}

// Exchange swaps two entries in one step. A file system that cannot gives errors.ErrUnsupported.
func (d Dir) Exchange(a, b string) error {
	err := exchange(d.fd, a, b)
	if errors.Is(err, unix.EINVAL) {
		err = unix.ENOTSUP
	}
	return d.failed("replace", b, err)
}

// RemoveAll removes name with all that it holds, closed directories too. It need not exist.
func (d Dir) RemoveAll(name string) error {
	st, err := d.Stat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case st.Mode&unix.S_IFMT != unix.S_IFDIR:
		return d.Unlink(name)
	case st.Mode&0o700 != 0o700:
		_ = d.Chmod(name, 0o700) // what follows reports a failure
	}
	sub, err := d.Sub(name)
	if err != nil {
		return err
	}
	defer sub.Close()
	names, err := sub.Names()
	for _, child := range names {
		if err == nil {
			err = sub.RemoveAll(child)
		}
	}
	if err != nil {
		return err
	}
	return d.Rmdir(name)
}

// Removable says why RemoveAll would fail on name, or would reach into another mount.
func (d Dir) Removable(name string) error {
	st, err := d.Stat(name)
	if err != nil {
		return err
	} else if d.isMountPoint(name) {
		return fmt.Errorf("%s is a mount point; unmount it", d.Path(name))
	} else if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		return nil
	}
	sub, err := d.Sub(name)
	if err != nil {
		return err
	}
	defer sub.Close()
	names, err := sub.Names()
	if len(names) > 0 && int(st.Uid) != os.Geteuid() && unix.Faccessat(sub.fd, ".", unix.W_OK|unix.X_OK, 0) != nil {
		return fmt.Errorf("%s belongs to uid %d, so you cannot remove it; have it given to you", d.Path(name), st.Uid)
	}
	for _, child := range names {
		if err == nil {
			err = sub.Removable(child)
		}
	}
	return err
}
