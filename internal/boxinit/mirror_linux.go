package boxinit

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"cordon/internal/linkpath"
	"cordon/internal/mounttree"
	"cordon/sandbox"
)

// plan finds the image directories that lack a mount point. The image is read-only, so they are rebuilt.
func (b *rootBuilder) plan(mounts []sandbox.Mount) {
	b.replaced["dev"], b.replaced["proc"] = true, true
	for i, m := range mounts {
		target := m.Target[1:]
		if slices.ContainsFunc(mounts[:i], func(above sandbox.Mount) bool {
			return above.Kind != sandbox.Scratch && linkpath.Within(above.Target, m.Target)
		}) || m.Kind == sandbox.Content && b.imageHasFile(target) {
			continue
		}
		b.replaced[target] = true
		for dir := path.Dir(target); dir != "."; dir = path.Dir(dir) {
			b.split[dir] = true
		}
	}
}

func (b *rootBuilder) imageHasFile(name string) bool {
	fd, err := mounttree.Locate(b.image, name)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var st unix.Stat_t
	return unix.Fstat(fd, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFREG
}

// mirror shows each entry of the image's directory dir at the same path in the box.
func (b *rootBuilder) mirror(dir string) error {
	fd, err := unix.Openat2(b.image, dir, &unix.OpenHow{Flags: unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	} else if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), dir)
	defer f.Close()
	entries, err := f.ReadDir(-1)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		switch {
		case b.replaced[name]:
		case b.split[name]:
			if err = b.makePoint(name, true); err == nil {
				err = b.mirror(name)
			}
		case entry.Type() == fs.ModeSymlink:
			err = b.copyLink(name)
		default:
			var tree int
			if tree, err = mounttree.Clone(b.image, name, mounttree.ReadOnly); err == nil {
				err = b.attach(tree, name)
				_ = unix.Close(tree)
			}
		}
		if err != nil {
			return &fs.PathError{Op: "show", Path: "/" + name, Err: err}
		}
	}
	return nil
}

func (b *rootBuilder) copyLink(name string) error {
	var target [unix.PathMax]byte
	n, err := unix.Readlinkat(b.image, name, target[:])
	if err != nil {
		return err
	}
	return unix.Symlinkat(string(target[:n]), b.root, name)
}
