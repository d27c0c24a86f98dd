package daemons

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"cordon/internal/linkpath"
)

// process is a program in a new network namespace. Whatever else is in that namespace descends from it,
// which identifies shims and monitors after they have detached.
type process struct {
	cmd     *exec.Cmd
	network *os.File // held open, so that no other namespace gets its identity
	ended   chan struct{}
}

// launch starts a program and waits until it answers on the socket.
func (d *Daemon) launch(socket string, args ...string) (*process, error) {
	log, err := os.CreateTemp(d.dir, "log-")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &process{cmd: exec.Command(args[0], args[1:]...), ended: make(chan struct{})}
	p.cmd.Env, p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = d.env, d.dir, log, log
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Setpgid: true, Pdeathsig: syscall.SIGTERM}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		p.cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS
		p.cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: uid, Size: 1}}
		p.cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: gid, Size: 1}}
	}
	_ = os.Remove(socket) // a killed daemon's
	if err := p.start(); err != nil {
		return nil, err
	}
	d.processes = append(d.processes, p)
	if !eventually(func() bool { return !p.alive() || answers(socket) }) || !p.alive() {
		text, _ := os.ReadFile(log.Name())
		return nil, fmt.Errorf("%s did not start:\n%s", args[0], text)
	}
	return p, nil
}

func (p *process) start() error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the parent's death is that of this thread
		defer close(p.ended)
		err := p.cmd.Start()
		if errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.ENOSPC) {
			err = fmt.Errorf("%w: namespaces are refused (%w)", ErrUnavailable, err)
		}
		if err == nil {
			p.network, _ = os.Open(fmt.Sprintf("/proc/%d/ns/net", p.cmd.Process.Pid)) // missing if it has ended already
		}
		if started <- err; err == nil {
			_ = p.cmd.Wait()
		}
	}()
	return <-started
}

// answers waits for a reply, because a daemon listens before it is ready. gRPC replies to this with its settings.
func answers(socket string) bool {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	_, _ = conn.Write([]byte("GET /_ping HTTP/1.0\r\nHost: daemon\r\n\r\n"))
	n, _ := conn.Read(make([]byte, 1024))
	return n > 0
}

func (p *process) alive() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	<-p.ended
}

// stop ends the process, in good order if it can, and then whatever it left running.
func (p *process) stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // it may have ended
	eventually(func() bool { return !p.alive() })
	defer p.network.Close()
	if !eventually(func() bool {
		pids := p.relatives()
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		return len(pids) == 0
	}) {
		return fmt.Errorf("processes %v of %s survive SIGKILL", p.relatives(), p.cmd.Path)
	}
	return nil
}

// relatives lists the live processes in p's network namespace, and their descendants in others.
func (p *process) relatives() (pids []int) {
	own, err := p.network.Stat()
	if err != nil {
		return nil
	}
	names, _ := filepath.Glob("/proc/[0-9]*/ns/net")
	for _, name := range names {
		if other, err := os.Stat(name); err == nil && os.SameFile(own, other) {
			pid, _ := strconv.Atoi(strings.Split(name, "/")[2])
			pids = append(pids, pid)
		}
	}
	for i := 0; i < len(pids); i++ {
		lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pids[i]))
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			for child := range strings.FieldsSeq(string(children)) {
				if pid, _ := strconv.Atoi(child); !slices.Contains(pids, pid) {
					pids = append(pids, pid)
				}
			}
		}
	}
	return pids
}

func eventually(condition func() bool) bool {
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// unmountBelow detaches every mount in dir, whose name needs no escaping.
func unmountBelow(dir string) error {
	var left []string
	var err error
	if !eventually(func() bool {
		var table []byte
		table, err = os.ReadFile("/proc/self/mountinfo")
		left = nil
		for line := range strings.Lines(string(table)) {
			if target := strings.Fields(line)[4]; linkpath.Within(dir, target) {
				left = append(left, target)
				_ = syscall.Unmount(target, syscall.MNT_DETACH) // it may have gone with its parent
			}
		}
		return left == nil
	}) {
		return fmt.Errorf("cannot unmount %v", left)
	}
	return err
}
