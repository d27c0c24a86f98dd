package native

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"cordon/internal/cgroup"
	"cordon/internal/initclient"
	"cordon/internal/wire"
	"cordon/sandbox"
)

const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
	unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

// container is a running cordon-init.
type container struct {
	group   *cgroup.Group
	process *os.Process
	stderr  *os.File
}

// start executes cordon-init from path or, if it is not -1, from the descriptor program.
// There is no parent-death signal: cordon-init sees its socket close, and has work to do before it exits.
func (c *container) start(path string, program int, user sandbox.User) (*initclient.Conn, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[1])
	conn, err := wire.NewConn[wire.Request, wire.Event](pair[0])
	if err != nil {
		return nil, err
	}
	stderr, theirs, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	defer theirs.Close()
	c.stderr = stderr

	sys := &syscall.SysProcAttr{
		Cloneflags: namespaces, Setsid: true,
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP},
	}
	files := []uintptr{stderr.Fd(), theirs.Fd(), theirs.Fd(), uintptr(pair[1])}
	uid, gid := os.Geteuid(), os.Getegid()
	if program != -1 {
		uid, gid = unprivilegedID, unprivilegedID
		sys.Credential, sys.GidMappingsEnableSetgroups = &syscall.Credential{Uid: uint32(user.UID), Gid: uint32(user.GID)}, true
		path, files = fmt.Sprint("/proc/self/fd/", len(files)), append(files, uintptr(program))
	}
	sys.UidMappings = []syscall.SysProcIDMap{{ContainerID: user.UID, HostID: uid, Size: 1}}
	sys.GidMappings = []syscall.SysProcIDMap{{ContainerID: user.GID, HostID: gid, Size: 1}}
	if c.group.Dir != nil {
		sys.UseCgroupFD, sys.CgroupFD = true, int(c.group.Dir.Fd())
	}
	pid, err := syscall.ForkExec(path, []string{"cordon-init", wire.RoleBox, wire.Version},
		&syscall.ProcAttr{Env: []string{"GOMAXPROCS=1"}, Files: files, Sys: sys})
	if err == nil {
		c.process, err = os.FindProcess(pid)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start cordon-init in new namespaces: %w", err), conn.Close())
	}
	return conn, nil
}

func (c *container) Kill() { _ = c.process.Kill() }

func (c *container) Wait() error {
	state, err := c.process.Wait()
	if err != nil || state.Success() {
		return err
	}
	said, _ := io.ReadAll(io.LimitReader(c.stderr, 1024))
	if line, _, _ := strings.Cut(strings.TrimSpace(string(said)), "\n"); line != "" {
		return errors.New(line)
	}
	return fmt.Errorf("cordon-init: %v", state)
}

func (c *container) OOMKills() int { return c.group.OOMKills() }

func (c *container) Release() error {
	_ = c.stderr.Close()
	return c.group.Remove()
}
