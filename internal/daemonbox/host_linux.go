package daemonbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"cordon/internal/enginesocket"
	"cordon/internal/idmap"
	"cordon/internal/initclient"
	"cordon/internal/mounttree"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// serverUID asks the kernel, since the socket's file is often given to whoever may use it.
func serverUID(ctx context.Context, socket string) (int, error) {
	conn, err := enginesocket.Dial(ctx, socket)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return 0, err
	}
	server := &unix.Ucred{}
	controlErr := raw.Control(func(fd uintptr) { server, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err = cmp.Or(controlErr, err); err != nil {
		return 0, err
	}
	return int(server.Uid), nil
}

// identify follows no link, not even one that is swapped in meanwhile.
func identify(name string) (identity, error) {
	fd, err := mounttree.Locate(unix.AT_FDCWD, name)
	var st unix.Stat_t
	if err == nil {
		err = errors.Join(unix.Fstat(fd, &st), unix.Close(fd))
	}
	if errors.Is(err, unix.ELOOP) || st.Mode&unix.S_IFMT == unix.S_IFLNK {
		err = errLink
	}
	if err != nil {
		return identity{}, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return identity{st.Dev, st.Ino, st.Mode&unix.S_IFMT == unix.S_IFDIR}, nil
}

// mappedDir holds a root caller's id-mapped mounts until the daemon has taken them. It is outside
// Cordon's home, where removing a directory with all that it holds would reach the workspace.
const mappedDir = "/run/cordon-mounts"

type mapper struct {
	*idmap.Maps
	dir  string
	made int
}

func newMapper(init, name string) (*mapper, error) {
	m := &mapper{Maps: idmap.New(init, func(err error) error { return err }), dir: filepath.Join(mappedDir, name)}
	return m, os.MkdirAll(m.dir, 0o700)
}

func (m *mapper) mount(bind sandbox.Mount) (string, error) {
	id, err := identify(bind.Source)
	if err != nil {
		return "", err
	}
	trees, err := m.Trees([]sandbox.Mount{bind})
	if err != nil {
		return "", err
	}
	defer wire.CloseAll(trees)
	m.made++
	place := filepath.Join(m.dir, strconv.Itoa(m.made))
	if id.isDir {
		err = os.Mkdir(place, 0o700)
	} else {
		err = os.WriteFile(place, nil, 0o600)
	}
	return place, cmp.Or(err, mounttree.Attach(trees[0], unix.AT_FDCWD, place))
}

// unmap removes a box's id-mapped mounts, and never anything in one.
func unmap(name string) error {
	dir := filepath.Join(mappedDir, name)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil //nolint:nilerr // there are none, or they are root's
	}
	for _, entry := range entries {
		place := filepath.Join(dir, entry.Name())
		_ = unix.Unmount(place, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // if it stays, so does its place
		err = errors.Join(err, os.Remove(place))
	}
	return cmp.Or(err, os.Remove(dir))
}

// door is the socket that a guest connects to.
type door struct{ *net.UnixListener }

// listen goes through dir's descriptor, since its path may be too long for a socket's.
func listen(dir *os.File, name string) (*door, error) {
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprint("/proc/self/fd/", dir.Fd(), "/", name)})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	return &door{listener}, nil
}

// admit returns the link to the guest, and a second handle on the connection.
func (d *door) admit() (initclient.Link, hangUp, error) {
	conn, err := d.AcceptUnix()
	if err != nil {
		return nil, nil, err
	}
	raw, err := conn.SyscallConn()
	fd := -1
	if err == nil {
		_ = raw.Control(func(shared uintptr) { fd, err = unix.FcntlInt(shared, unix.F_DUPFD_CLOEXEC, 0) })
	}
	if err = cmp.Or(err, unix.SetNonblock(fd, false)); err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return initclient.Socket(fd), conn, nil
}
