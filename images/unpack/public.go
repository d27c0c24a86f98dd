package unpack

import (
	"io/fs"
	"os"
	"path/filepath"

	"cordon/images"
)

// fit gives a fresh tree the modes that its store needs.
//
// A step's user does not own the system store's files, so everyone gets the owner's right to read and execute.
// Nobody keeps the right to write: an image's /tmp is a directory of the host, too.
func fit(s *images.Store, tree string) error {
	if !s.IsSystem() {
		return nil
	}
	return filepath.WalkDir(tree, func(path string, e fs.DirEntry, err error) error {
		if err != nil || e.Type() == fs.ModeSymlink {
			return err
		}
		info, err := e.Info()
		if err != nil {
			return err
		}
		mode := info.Mode()&0o700 | 0o444
		if info.Mode()&0o111 != 0 {
			mode |= 0o111
		}
		return os.Chmod(path, mode)
	})
}
