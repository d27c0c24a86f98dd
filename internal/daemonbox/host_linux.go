package daemonbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"cordon/internal/enginesocket"
	"cordon/internal/initclient"
	"cordon/internal/mounttree"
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
