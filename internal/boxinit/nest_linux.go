package boxinit

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"cordon/internal/wire"
)

// Nest starts a Guest in a user namespace in which it has this uid and gid, and waits for it.
// A rootless runtime has one id to give, and insists on calling it 0.
func Nest(way, uid, gid string) error {
	user, uidErr := strconv.Atoi(uid)
	group, gidErr := strconv.Atoi(gid)
	if os.Getpid() != 1 || uidErr != nil || gidErr != nil {
		return errNoBox
	}
	attr := &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER, Setsid: true,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: user, Size: 1}}, GidMappings: []syscall.SysProcIDMap{{ContainerID: group, Size: 1}},
	}}
	// On Linux the guest becomes a first process, which commands cannot signal. gVisor has no such thing.
	emulated := way == wire.WayStdio
	var bills [2]int
	if emulated {
		if err := unix.Pipe2(bills[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
			return fmt.Errorf("make a pipe to the guest: %w", err)
		}
		attr.Files = append(attr.Files, uintptr(bills[0]))
	} else {
		attr.Files = append(attr.Files, controlFD)
		attr.Sys.Cloneflags |= unix.CLONE_NEWPID | unix.CLONE_NEWNS
		attr.Sys.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SETPCAP}
	}
	guest, err := syscall.ForkExec(wire.InitPath, []string{wire.InitPath, wire.RoleGuest, wire.Version, way}, attr)
	if err != nil {
		return fmt.Errorf("give the box a user other than 0: %w", err)
	}
	if emulated {
		// As another user, this process is out of the commands' reach, and ends the box if they stop the guest.
		const nobody = 65534
		if err := syscall.Setuid(nobody); err != nil {
			return fmt.Errorf("leave the box's user: %w", err)
		}
	}
	for {
		var status unix.WaitStatus
		if _, err := waitID(unix.P_ALL, 0, unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT, nil); errors.Is(err, unix.EINTR) {
			continue
		}
		// The bill goes first, so the guest has it by the time that the process is gone.
		child := -1
		if b, _ := nextBill(unix.WNOHANG); b.Pid != 0 && emulated {
			child = int(b.Pid)
			b.forward(bills[1])
		}
		switch pid, err := unix.Wait4(child, &status, unix.WUNTRACED|unix.WALL|unix.WNOHANG, nil); {
		case err != nil && !errors.Is(err, unix.EINTR):
			return err
		case pid != guest && (!status.Stopped() || !threadOf(guest, pid)):
		case status == 0:
			return nil
		case status.Exited():
			return fmt.Errorf("cordon-init: status %d", status.ExitStatus())
		default:
			return errors.New("cordon-init was stopped or killed")
		}
	}
}

// mountOwnProc replaces the runtime's /proc, which shows the namespace above this one.
func mountOwnProc() error {
	const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	err := errors.Join(
		unix.Mount("proc", "/proc", "proc", inert, ""),
		unix.Mount("/proc/sys", "/proc/sys", "", unix.MS_BIND, ""),
		unix.Mount("", "/proc/sys", "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|inert, ""))
	if err == nil && unix.Access("/proc/keys", unix.F_OK) == nil { // it lists the caller's keys
		err = unix.Mount(os.DevNull, "/proc/keys", "", unix.MS_BIND, "")
	}
	return err
}
