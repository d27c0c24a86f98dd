package idmap

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"cordon/internal/mounttree"
	"cordon/internal/wire"
	"cordon/sandbox"
)

type owner struct{ uid, gid uint32 }

// Maps holds a user namespace for each owner whose files have been mapped.
type Maps struct {
	init       string
	explain    func(error) error
	namespaces map[owner]*os.File
}

// New takes the path of cordon-init, and what adds the likely cause to a refused user namespace.
func New(init string, explain func(error) error) *Maps {
	return &Maps{init: init, explain: explain, namespaces: map[owner]*os.File{}}
}

// Close does nothing if maps is nil. The trees stay valid.
func (maps *Maps) Close() {
	if maps != nil {
		for _, ns := range maps.namespaces {
			_ = ns.Close()
		}
	}
}

// Trees opens each source as a detached mount on which its owner's files belong to Unprivileged.
func (maps *Maps) Trees(mounts []sandbox.Mount) (trees []int, err error) {
	for _, m := range mounts {
		tree, err := mounttree.Clone(unix.AT_FDCWD, m.Source, mounttree.Attributes(m.ReadOnly))
		if err == nil {
			trees = append(trees, tree)
			err = maps.mapOwner(tree, m.ReadOnly)
		}
		if err != nil {
			wire.CloseAll(trees)
			if errors.Is(err, unix.ENOENT) {
				return nil, fmt.Errorf("open %s: %w", m.Source, err)
			}
			return nil, fmt.Errorf("id-map %s: %w; a step never runs as the host's root, so root needs CAP_SYS_ADMIN and "+
				"a file system with id-mapped mounts (ext4, XFS, Btrfs); run Cordon as an ordinary user instead", m.Source, err)
		}
	}
	return trees, nil
}

func (maps *Maps) mapOwner(tree int, readOnly bool) error {
	var st unix.Stat_t
	if err := unix.Fstat(tree, &st); err != nil {
		return err
	}
	who := owner{st.Uid, st.Gid}
	if maps.namespaces[who] == nil {
		ns, err := maps.namespace(who)
		if err != nil {
			return maps.explain(err)
		}
		maps.namespaces[who] = ns
	}
	err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE,
		&unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(maps.namespaces[who].Fd())})
	if readOnly && errors.Is(err, unix.EINVAL) && st.Mode&0o004 != 0 {
		return nil // unmapped, the box reads what everyone may read, which is less
	}
	return err
}

// namespace returns a user namespace that describes the id-mapping. Only a process can make one.
func (maps *Maps) namespace(who owner) (*os.File, error) {
	// By descriptor: in the new namespace, root cannot enter another user's private directory.
	program, err := os.Open(maps.init)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	cmd := exec.Command("/proc/self/fd/3", wire.RoleWait, wire.Version)
	cmd.ExtraFiles = []*os.File{program}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER, Setsid: true,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: int(who.uid), HostID: Unprivileged, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: int(who.gid), HostID: Unprivileged, Size: 1}},
	}
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("make a user namespace: %w", err)
	}
	defer func() { _ = cmd.Process.Kill(); _ = cmd.Wait() }()
	return os.Open(fmt.Sprintf("/proc/%d/ns/user", cmd.Process.Pid))
}
