package boxinit

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// members are the processes that the supervisor answers for.
type members interface {
	// signal reaches at least every child of this process.
	signal(sig syscall.Signal)
	// any reports whether one is left.
	any() bool
	// outlast returns when those that are not this process's to reap have gone.
	outlast(meanwhile func())
}

// wholeBox is every other process in this namespace.
type wholeBox struct{}

func (wholeBox) signal(sig syscall.Signal) { _ = unix.Kill(-1, sig) }

func (wholeBox) any() bool { return !errors.Is(unix.Kill(-1, 0), unix.ESRCH) }

func (wholeBox) outlast(meanwhile func()) {
	for os.Getpid() != 1 && unix.Kill(-1, unix.SIGKILL) == nil {
		meanwhile()
		time.Sleep(time.Millisecond)
	}
}

// children are those of a subreaper on the host. Only their numbers cannot come to mean another process,
// and each one that is killed hands its own children on to this one.
type children struct{}

func (children) any() bool {
	return unix.Waitid(unix.P_ALL, 0, nil, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil) == nil
}

func (c children) signal(sig syscall.Signal) {
	if !c.any() {
		return
	}
	self := []byte(strconv.Itoa(os.Getpid()))
	dirs, _ := processes()
	for _, dir := range dirs {
		stat, _ := os.ReadFile(dir + "/stat")
		// After the name come the state and the parent.
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && bytes.Equal(fields[1], self) {
			pid, _ := strconv.Atoi(dir[len("/proc/"):])
			signalCommand(pid, sig)
		}
	}
}

func (children) outlast(func()) {}
