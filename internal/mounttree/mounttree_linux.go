package mounttree

import (
	"strings"

	"golang.org/x/sys/unix"
)

// Attributes of a mount.
const (
	Inert    = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	ReadOnly = Inert | unix.MOUNT_ATTR_RDONLY
)

// Attributes returns those of an ordinary mount.
func Attributes(readOnly bool) uint64 {
	if readOnly {
		return ReadOnly
	}
	return Inert
}

// Locate opens path, relative to dir, as a place and not for I/O. It follows no link; the last name may be one.
func Locate(dir int, path string) (int, error) {
	return unix.Openat2(dir, path, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
}

// Clone returns a detached copy of the mounts at and below path, with attr added.
func Clone(dir int, path string, attr uint64) (int, error) {
	place, err := Locate(dir, path)
	if err != nil {
		return -1, err
	}
	defer unix.Close(place)
	tree, err := unix.OpenTree(place, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	if err != nil {
		return -1, err
	}
	// Private, or what is mounted on the copy would appear on the host too.
	err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: attr, Propagation: unix.MS_PRIVATE})
	if err != nil {
		_ = unix.Close(tree)
		return -1, err
	}
	return tree, nil
}

// New returns a detached mount of a new file system. Each option is "key=value".
func New(fstype string, attr uint64, options ...string) (int, error) {
	context, err := unix.Fsopen(fstype, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer unix.Close(context)
	for _, option := range append(options, "source="+fstype) {
		key, value, _ := strings.Cut(option, "=")
		if err := unix.FsconfigSetString(context, key, value); err != nil {
			return -1, err
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return -1, err
	}
	return unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, int(attr))
}

// Attach mounts tree on the existing path, relative to dir.
func Attach(tree, dir int, path string) error {
	place, err := Locate(dir, path)
	if err != nil {
		return err
	}
	defer unix.Close(place)
	return unix.MoveMount(tree, "", place, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}
