package daemonbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/moby/sys/mountinfo"

	"cordon/internal/idmap"
	"cordon/internal/linkpath"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// layout finds or makes a host path for each mount, and notes what the guest must find there.
type layout struct {
	dir   string
	spec  sandbox.Spec
	shelf *idmap.Shelf // nil unless root calls

	placed   []placed
	expected []wire.Expected
}

type placed struct {
	sandbox.Mount
	source string
}

// sealed returns the mounts with a pin for each that the host has below a read-only one, which a daemon would leave writable.
func sealed(mounts []sandbox.Mount) (all []sandbox.Mount, err error) {
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, fmt.Errorf("list this machine's mounts: %w", err)
	}
	var points []string
	for _, m := range table {
		points = append(points, m.Mountpoint)
	}
	points = slices.Compact(slices.Sorted(slices.Values(points)))
	for _, m := range mounts {
		all = append(all, m)
		if m.Kind == sandbox.Pin {
			m.Source = m.Target // pins are in the workspace, which is at its own path
		}
		for _, point := range points {
			if m.Source != "" && m.ReadOnly && point != m.Source && linkpath.Within(m.Source, point) {
				all = append(all, sandbox.Mount{Kind: sandbox.Pin, Target: m.Target + point[len(m.Source):], ReadOnly: true})
			}
		}
	}
	return all, nil
}

// covered returns the Spec's mounts after read-only ones that show the image at each of dirs.
func covered(spec sandbox.Spec, dirs []string) []sandbox.Mount {
	mounts := spec.Mounts
	for _, dir := range slices.Backward(slices.Sorted(slices.Values(dirs))) { // children first, so that a parent knows of them
		cover := sandbox.Mount{Kind: sandbox.Scratch, Target: dir, Size: 1 << 20, ReadOnly: true}
		holdsMount := slices.ContainsFunc(mounts, func(m sandbox.Mount) bool { return linkpath.Within(dir, m.Target) })
		if id, err := identify(spec.RootFS + dir); err == nil && id.isDir && !holdsMount {
			cover = sandbox.Mount{Kind: sandbox.Bind, Source: spec.RootFS + dir, Target: dir, ReadOnly: true}
		}
		mounts = slices.Concat([]sandbox.Mount{cover}, mounts)
	}
	return mounts
}

// source is sandbox.Hosting's.
func (l *layout) source(m sandbox.Mount) (source string, err error) {
	expected := wire.Expected{Target: m.Target, ReadOnly: m.ReadOnly, Pin: m.Kind == sandbox.Pin}
	beneath := l.spec.RootFS + m.Target
	for _, above := range slices.Backward(l.placed) {
		if linkpath.Within(above.Target, m.Target) {
			expected.Within, beneath = above.Target, above.source+m.Target[len(above.Target):]
			break
		}
	}
	if expected.Within != "" {
		// A daemon would make a missing place among the user's files, and follow a link.
		if _, err := identify(beneath); err != nil {
			return "", err
		}
	}
	source = filepath.Join(l.dir, strconv.Itoa(len(l.placed)))
	switch m.Kind {
	case sandbox.Bind:
		if source = m.Source; l.shelf != nil && !linkpath.Within(l.dir, source) {
			source, err = l.shelve(m)
		}
	case sandbox.Pin:
		source = beneath
	case sandbox.Content:
		err = cmp.Or(os.WriteFile(source, m.Data, 0o600), l.give(source, 0o644))
	case sandbox.EmptyDir:
		err = cmp.Or(os.Mkdir(source, 0o700), l.give(source, 0o755))
	default:
		err = fmt.Errorf("unknown kind of mount %d", m.Kind)
	}
	if err != nil {
		return "", err
	}
	id, err := identify(source)
	expected.Device, expected.Inode = id.device, id.inode
	l.placed, l.expected = append(l.placed, placed{m, source}), append(l.expected, expected)
	return source, err
}

func (l *layout) shelve(bind sandbox.Mount) (string, error) {
	if _, err := identify(bind.Source); err != nil {
		return "", err
	}
	return l.shelf.Put(bind)
}

// give makes one of the box's own files its user's, whatever the caller's umask.
func (l *layout) give(name string, mode fs.FileMode) error {
	if l.shelf != nil {
		if err := os.Chown(name, l.spec.User.UID, l.spec.User.GID); err != nil {
			return err
		}
	}
	return os.Chmod(name, mode)
}

// mounted is what the guest checks, once every source is known.
func (l *layout) mounted(bootID string) *wire.Mounted {
	for _, m := range l.spec.Shown() {
		if m.Kind == sandbox.Scratch {
			l.expected = append(l.expected, wire.Expected{Target: m.Target, ReadOnly: m.ReadOnly, Scratch: true})
		}
	}
	return &wire.Mounted{BootID: bootID, Mounts: l.expected}
}

type identity struct {
	device, inode uint64
	isDir         bool
}

var errLink = errors.New("it is a link, or lies behind one, which this engine cannot mount")
