//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

func file(op string, a []string) error {
	switch op {
	case "read":
		data, err := os.ReadFile(a[0])
		fmt.Print(string(data))
		return err
	case "list":
		entries, err := os.ReadDir(a[0])
		for _, entry := range entries {
			fmt.Print(entry.Name(), " ")
		}
		return err
	case "write":
		return os.WriteFile(a[0], []byte(a[1]), 0o644)
	case "fill":
		f, err := os.Create(a[0])
		if err != nil {
			return err
		}
		return fill(f, number(a[1]))
	case "rename":
		return unix.Rename(a[0], a[1])
	case "link":
		return unix.Link(a[0], a[1])
	case "remove":
		return os.Remove(a[0])
	case "install": // copies this program and runs the copy
		self, err := os.ReadFile("/proc/self/exe")
		if err == nil {
			err = os.WriteFile(a[0], self, 0o755)
		}
		if err != nil {
			return err
		}
		return exec.Command(a[0], "nothing").Run()
	case "chmod":
		return unix.Fchmodat(unix.AT_FDCWD, a[0], uint32(number(a[1])), 0)
	case "fchmod":
		fd, err := unix.Open(a[0], unix.O_RDONLY, 0)
		return errors.Join(err, unix.Fchmod(fd, uint32(number(a[1]))))
	case "create":
		_, err := unix.Open(a[0], unix.O_CREAT|unix.O_WRONLY, uint32(number(a[1])))
		return err
	case "tmpfile":
		_, err := unix.Open(".", unix.O_TMPFILE|unix.O_WRONLY, uint32(number(a[1])))
		return err
	case "mknod":
		return unix.Mknod(a[0], unix.S_IFREG|uint32(number(a[1])), 0)
	}
	return errUnknown
}

var held *os.File

// fill leaves f open.
func fill(f *os.File, megabytes int) (err error) {
	held = f
	for block := make([]byte, 1<<20); megabytes > 0 && err == nil; megabytes-- {
		_, err = held.Write(block)
	}
	return err
}

func privilege(op string, a []string) error {
	switch op {
	case "syscall":
		if _, _, errno := unix.Syscall(uintptr(number(a[0])), uintptr(number(a[1])), uintptr(number(a[2])), 0); errno != 0 {
			return errno
		}
		return nil
	case "clone":
		child := exec.Command("/proc/self/exe", "nothing")
		child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: uintptr(number(a[0]))}
		return child.Run()
	case "socket":
		_, err := unix.Socket(number(a[0]), unix.SOCK_STREAM, 0)
		return err
	case "type": // pushes input into the terminal, with bits that the kernel ignores
		c := byte('x')
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, 0, 1<<32|unix.TIOCSTI, uintptr(unsafe.Pointer(&c))); errno != 0 {
			return errno
		}
		return nil
	case "signal-init": // many times, to meet it in a handler, where the kernel's rules differ
		for i := range 64 * 300 {
			_ = unix.Kill(1, syscall.Signal(1+i%64))
		}
		return nil
	case "inherited": // the runtime's own descriptors close on exec, and inherited ones cannot
		for fd := range uintptr(1024) {
			if flags, err := unix.FcntlInt(fd, unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
				fmt.Print(fd, " ")
			}
		}
		return nil
	case "limit":
		var limit unix.Rlimit
		whose := map[string]int{"own": 0, "init": os.Getppid()}[a[0]]
		if err := unix.Prlimit(whose, unix.RLIMIT_NOFILE, nil, &limit); err != nil {
			return fmt.Errorf("read: %s", err.Error())
		}
		return unix.Prlimit(whose, unix.RLIMIT_NOFILE, &limit, nil)
	case "identity":
		realUID, effectiveUID, savedUID := unix.Getresuid()
		realGID, effectiveGID, savedGID := unix.Getresgid()
		fmt.Printf("%d %d %d, %d %d %d, ", realUID, effectiveUID, savedUID, realGID, effectiveGID, savedGID)
		locked, err := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
		if locked == 1 {
			fmt.Print("no new privileges ")
		}
		return err
	case "ignored": // the runtime leaves these two as it finds them
		if signal.Ignored(unix.SIGHUP) || signal.Ignored(unix.SIGINT) {
			return errors.New("inherited an ignored signal")
		}
		status, err := os.ReadFile("/proc/self/status")
		if _, mask, shown := strings.Cut(string(status), "SigIgn:\t"); shown && !strings.HasPrefix(mask, "0000000000000000") {
			return errors.New(mask)
		}
		return err
	case "stop-parent":
		return unix.Kill(os.Getppid(), unix.SIGSTOP)
	case "trace-init":
		return unix.PtraceAttach(os.Getppid())
	}
	return errUnknown
}

func consume(op string, a []string) error {
	switch op {
	case "allocate", "memfd":
		var data []byte
		var err error
		if op == "memfd" {
			fd, _ := unix.MemfdCreate("held", 0)
			err = fill(os.NewFile(uintptr(fd), "held"), number(a[0]))
		} else {
			data, err = unix.Mmap(-1, 0, number(a[0])<<20, unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
		}
		for i := 0; i < len(data); i += 4096 {
			data[i] = 1
		}
		wait, _ := time.ParseDuration(a[1])
		time.Sleep(wait)
		return err
	case "fork":
		if _, errno := fork(number(a[0])); errno != 0 {
			syscall.Exit(int(errno))
		}
		return nil
	case "tasks": // prints how many it had, its own threads too, when the kernel refused another
		children, errno := fork(number(a[0]))
		var threads unix.Stat_t
		if errno == unix.EAGAIN && unix.Stat("/proc/self/task", &threads) == nil {
			fmt.Print(children + int(threads.Nlink) - 2)
		}
		syscall.Exit(int(errno))
		return nil
	case "work": // uses this much processor time and these megabytes, makes the file, and then ends or sleeps
		if err := consume("allocate", []string{a[1], ""}); err != nil {
			return err
		}
		want, _ := time.ParseDuration(a[0])
		for used := new(unix.Rusage); used.Utime.Nano()+used.Stime.Nano() < int64(want); {
			if err := unix.Getrusage(unix.RUSAGE_SELF, used); err != nil {
				return err
			}
		}
		if err := os.WriteFile(a[2], nil, 0o644); err != nil || a[3] == "" {
			return err
		}
		return do(a[3], a[4:])
	case "await":
		// It looks ever less often, or under emulation a long wait would take as much CPU time as "work".
		for began := time.Now(); unix.Access(a[0], unix.F_OK) != nil; {
			time.Sleep(10*time.Millisecond + time.Since(began)/20)
		}
		if a[1] == "" {
			return nil
		}
		return do(a[1], a[2:])
	case "spawn": // starts a child, in this process's group or its own session, and never waits for it
		child := exec.Command("/proc/self/exe", strings.Fields(a[1])...)
		child.SysProcAttr = &syscall.SysProcAttr{Setsid: a[0] == "session"}
		if err := child.Start(); err != nil || a[2] == "" {
			return err
		}
		return do(a[2], a[3:])
	case "spin": // tries for every CPU, and prints how many it got, in percent
		var all unix.CPUSet
		all.Fill()
		var before, after unix.Rusage // starting up takes long enough to matter on a slow machine
		if err := unix.Getrusage(unix.RUSAGE_SELF, &before); err != nil {
			return err
		}
		start := time.Now()
		for range 4 {
			go func() {
				runtime.LockOSThread()
				for _ = unix.SchedSetaffinity(0, &all); ; {
					_ = time.Now()
				}
			}()
		}
		time.Sleep(time.Second)
		err := unix.Getrusage(unix.RUSAGE_SELF, &after)
		used := after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano()
		fmt.Print(100*used/time.Since(start).Nanoseconds(), " ")
		return err
	}
	return errUnknown
}

// fork makes up to n children. Each exits at once and is never reaped, so it stays counted.
func fork(n int) (made int, errno syscall.Errno) {
	for ; made < n; made++ {
		if pid, _, errno := syscall.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0); errno != 0 {
			return made, errno
		} else if pid == 0 {
			_, _, _ = syscall.RawSyscall(unix.SYS_EXIT_GROUP, 0, 0, 0)
		}
	}
	return made, 0
}
