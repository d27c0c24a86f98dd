package nolink

import "golang.org/x/sys/unix"

func chmod(dir int, name string, mode uint32) error {
	return unix.Fchmodat(dir, name, mode, unix.AT_SYMLINK_NOFOLLOW)
}

func renameNew(dir int, name, as string) error {
	return unix.RenameatxNp(dir, name, dir, as, unix.RENAME_EXCL)
}

func exchange(dir int, a, b string) error { return unix.RenameatxNp(dir, a, dir, b, unix.RENAME_SWAP) }

// Clone makes a new file that shares the blocks of f, where the file system can. Otherwise the file is empty.
func (d Dir) Clone(name string, mode uint32, f File) (made File, cloned bool, err error) {
	if cloned = unix.Fclonefileat(f.fd, d.fd, name, 0) == nil; cloned {
		made, err = d.Open(name)
	} else {
		made, err = d.Create(name, mode)
	}
	return made, cloned, err
}

// SyncAll flushes every file system.
func (Dir) SyncAll() error { return unix.Sync() }

func (d Dir) isMountPoint(name string) bool {
	above, _ := d.Stat(".")
	st, err := d.Stat(name)
	return err == nil && st.Dev != above.Dev
}

// Born is always 0 here, since giving a new file an old time backdates its birth too.
func (Dir) Born(string) int64 { return 0 }
