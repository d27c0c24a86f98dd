package daemonbox

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"cordon/internal/linkpath"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// layout finds or makes a host path for each mount, and notes what the guest must find there.
type layout struct {
	dir    string
	spec   sandbox.Spec
	mapper *mapper // nil unless root calls

	placed   []placed
	expected []wire.Expected
}

type placed struct {
	sandbox.Mount
	source string
}

// covers returns mounts for the paths that a daemon would turn into writable volumes.
func covers(spec sandbox.Spec, volumes []string) (mounts []sandbox.Mount) {
	for _, volume := range slices.Sorted(slices.Values(volumes)) {
		volume = path.Join("/", volume)
		holdsMount := slices.ContainsFunc(spec.Mounts, func(m sandbox.Mount) bool { return linkpath.Within(volume, m.Target) }) ||
			slices.ContainsFunc(volumes, func(other string) bool { return strings.HasPrefix(path.Join("/", other), volume+"/") })
		if id, err := identify(spec.RootFS + volume); err == nil && id.isDir && !holdsMount {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.Bind, Source: spec.RootFS + volume, Target: volume, ReadOnly: true})
		} else if volume != "/" {
			mounts = append(mounts, sandbox.Mount{Kind: sandbox.Scratch, Target: volume, Size: 1 << 20, ReadOnly: true})
		}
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
		if source = m.Source; l.mapper != nil && !linkpath.Within(l.dir, source) {
			source, err = l.mapper.mount(m)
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

// give makes one of the box's own files its user's, whatever the caller's umask.
func (l *layout) give(name string, mode fs.FileMode) error {
	if l.mapper != nil {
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
			l.expected = append(l.expected, wire.Expected{Target: m.Target, ReadOnly: m.ReadOnly})
		}
	}
	return &wire.Mounted{BootID: bootID, Mounts: l.expected}
}

type identity struct {
	device, inode uint64
	isDir         bool
}

var errLink = errors.New("it is a link, or lies behind one, which this engine cannot mount")
