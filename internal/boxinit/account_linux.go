package boxinit

import (
	"encoding/binary"
	"errors"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"cordon/sandbox"
)

// account adds up what a command uses. The kernel's figures for a process include the children
// that it waited for, and every other process comes to the box's first one in the end.
type account struct {
	began time.Time
	alone bool // no process of another command has been in the box since then
	usage sandbox.Usage
}

// bill is what a child that has ended used.
type bill struct {
	Pid, Group, User, System, PeakRSS int64
}

func (s *supervisor) openAccount(c *command) {
	for _, other := range s.commands {
		other.alone = false
	}
	_, err := nextBill(unix.WNOHANG)
	c.alone = errors.Is(err, unix.ECHILD) && (s.forwarded == 0 || unix.Kill(-1, 0) != nil)
	s.takeForwarded()
	c.began = time.Now()
}

// collect reaps a child, as wait4 would, and charges it to its command.
func (s *supervisor) collect(options int) (pid int, err error) {
	b, err := nextBill(options)
	if err != nil || b.Pid == 0 {
		return 0, err
	}
	var status unix.WaitStatus
	if pid, err = unix.Wait4(int(b.Pid), &status, options|unix.WALL, nil); pid > 0 && !status.Stopped() {
		s.charge(b)
		if c := s.commands[pid]; c != nil && c.status == nil {
			c.status, c.usage.Wall = &status, time.Since(c.began)
		}
	}
	return pid, err
}

// charge drops a bill whose command has been reported, or is in doubt.
func (s *supervisor) charge(b bill) {
	payer := s.commands[int(b.Group)]
	for leader, c := range s.commands {
		if c.alone || leader == int(b.Pid) {
			payer = c
		}
	}
	if payer != nil {
		payer.usage.User += time.Duration(b.User)
		payer.usage.System += time.Duration(b.System)
		payer.usage.PeakRSS = max(payer.usage.PeakRSS, b.PeakRSS)
	}
}

// nextBill is that of a child that has ended. It leaves the child unreaped, since only so does it have a group.
func nextBill(options int) (bill, error) {
	var used unix.Rusage
	pid, err := waitID(unix.P_ALL, 0, options|unix.WEXITED|unix.WNOWAIT, &used)
	if pid == 0 {
		return bill{}, err
	}
	group, _ := unix.Getpgid(pid)
	return bill{int64(pid), int64(group), used.Utime.Nano(), used.Stime.Nano(), used.Maxrss << 10}, nil
}

// waitID returns the child that waitid names, or 0.
func waitID(idType, id, options int, used *unix.Rusage) (int, error) {
	var info unix.Siginfo
	if err := unix.Waitid(idType, id, &info, options|unix.WALL, used); err != nil {
		return 0, err
	}
	const pidOffset = 16 // of si_pid, which the type does not name
	return int(*(*int32)(unsafe.Add(unsafe.Pointer(&info), pidOffset))), nil
}

// awaitGroup gives the killed processes of a command's group a moment to be charged to it.
func (s *supervisor) awaitGroup(group int) {
	for limit := time.Now().Add(longestTick); unix.Kill(-group, 0) == nil && time.Now().Before(limit); {
		if s.collectAll(); unix.Kill(-group, 0) == nil {
			time.Sleep(time.Millisecond)
		}
	}
}

// billsFD is a guest's end of the pipe on which Nest forwards bills. Older gVisors have
// no subreapers, so orphans go to Nest. Neither end blocks.
const billsFD = 3

func (b bill) forward(pipe int) {
	data, _ := binary.Append(nil, binary.NativeEndian, b)
	_, _ = unix.Write(pipe, data)
}

func (s *supervisor) takeForwarded() {
	for s.forwarded != 0 {
		var b bill
		data := make([]byte, unsafe.Sizeof(b))
		if n, _ := unix.Read(s.forwarded, data); n != len(data) {
			return
		}
		_, _ = binary.Decode(data, binary.NativeEndian, &b)
		s.charge(b)
	}
}
