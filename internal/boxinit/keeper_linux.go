package boxinit

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"cordon/internal/mounttree"
	"cordon/internal/wire"
)

// keep builds the box's root as a bundle, starts an OCI runtime on it, and stays outside as its guard.
// The bundle is in memory and the runtime is in this process's namespaces, so neither can be left behind.
func keep(s *supervisor, fds []int) error {
	setup, last := s.setup, len(fds)-1
	err := buildRoot(setup, fds[setup.TaskLists:last:last], wire.BundleRoot, func(int) error { return nil })
	if err != nil {
		return err
	}
	for _, m := range setup.Spec.Mounts {
		if setup.Runtime.FollowsLinks && isLink(wire.BundleRoot+m.Target) {
			return fmt.Errorf("mount %s: it is a link, which this runtime cannot mount", m.Target)
		}
	}
	if err := os.WriteFile(wire.BundleDir+"/config.json", setup.Runtime.Config, 0o600); err != nil {
		return fmt.Errorf("write the bundle: %w", err)
	}
	// The runtime finds its children by their numbers in this namespace.
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc for the runtime: %w", err)
	}
	s.needThreads()
	if err := limit(setup, fds[:setup.TaskLists]); err != nil {
		return err
	}
	if err := startRuntime(s, fds[last]); err != nil {
		return fmt.Errorf("start %s: %w", setup.Runtime.Args[0], err)
	}
	// The guard names paths as the box does.
	if err := errors.Join(unix.Chroot(wire.BundleRoot), unix.Chdir("/")); err != nil {
		return fmt.Errorf("enter the bundle's root: %w", err)
	}
	return dropPrivileges()
}

// makeBundle comes after the sources are opened, since it may cover one.
func makeBundle() error {
	bundle, err := mounttree.New("tmpfs", mounttree.Inert, "mode=700")
	if err != nil {
		return err
	}
	defer unix.Close(bundle)
	return errors.Join(mounttree.Attach(bundle, unix.AT_FDCWD, wire.BundleDir), os.Mkdir(wire.BundleRoot, 0o700))
}

func startRuntime(s *supervisor, connection int) error {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	files := []uintptr{null.Fd(), 2, 2, uintptr(connection)}
	if s.setup.Runtime.Way == wire.WayStdio {
		files = []uintptr{uintptr(connection), uintptr(connection), 2}
	}
	args := s.setup.Runtime.Args
	pid, err := syscall.ForkExec(args[0], args, &syscall.ProcAttr{Dir: wire.BundleDir, Files: files, Sys: &syscall.SysProcAttr{Setpgid: true}})
	if err == nil {
		const forever = 100 * 365 * 24 * time.Hour // the guest keeps each command's deadline
		s.commands[pid] = &command{id: wire.RuntimeID, pidfd: -1, deadline: time.Now().Add(forever)}
	}
	return err
}
