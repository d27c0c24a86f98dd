package cgroup

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"cordon/internal/flock"
	"cordon/internal/oomcount"
	"cordon/sandbox"
)

const (
	mountPoint = "/sys/fs/cgroup"
	prefix     = "cordon-"
	cpuPeriod  = 100_000 // microseconds
)

// Group is a box's control groups. A limit that none enforces has an empty mechanism.
type Group struct {
	Memory, CPU, Pids sandbox.Mechanism

	// Dir, if set, is the v2 group that the box's first process must be cloned into.
	Dir *os.File
	// TaskLists are the v1 groups, which the thread that starts commands must join.
	TaskLists []int

	limits  sandbox.Limits
	scope   bool       // Adopt asks systemd
	made    []*os.File // locked, so that a sweep can tell them from a dead owner's
	oomFile string
}

// New makes what it can before the box starts. CPUs of 0 need no limit. firstThreads is
// how many of the box's tasks are not the command's.
func New(limits sandbox.Limits, firstThreads int64) *Group {
	g := &Group{limits: limits}
	own := membership("self")
	if _, hybrid := own["memory"]; hybrid {
		g.limits.Pids = min(limits.Pids+1, sandbox.MostPids) // with the thread that joins
		g.makeV1(own)
		return g
	}
	g.limits.Pids = min(limits.Pids+firstThreads, sandbox.MostPids)
	if path, ok := own[""]; ok {
		// A group with processes cannot have limited children, so the new one is a sibling.
		g.scope = !g.prepareV2(filepath.Join(mountPoint, filepath.Dir(path)))
	}
	return g
}

// membership maps each of a process's controllers to its group. The v2 group has the key "".
func membership(pid string) map[string]string {
	data, _ := os.ReadFile("/proc/" + pid + "/cgroup") // without it there are no groups to use
	groups := map[string]string{}
	for line := range strings.Lines(string(data)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				groups[controller] = fields[2]
			}
		}
	}
	return groups
}

// make creates a group in parent, and removes those that dead owners left there.
func (g *Group) make(parent string) (*os.File, error) {
	if err := syscall.Access(parent, 2); err != nil {
		return nil, err
	}
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if name := filepath.Join(parent, entry.Name()); entry.IsDir() && strings.HasPrefix(entry.Name(), prefix) && filepath.Ext(name) == "" {
			if lock, err := flock.Lock(name, flock.Exclusive|flock.NoWait); err == nil {
				_ = remove(name)
				_ = lock.Close()
			}
		}
	}
	dir, err := flock.Dir(filepath.Join(parent, prefix+rand.Text()), flock.Exclusive)
	if err == nil {
		g.made = append(g.made, dir)
	}
	return dir, err
}

// remove fails with EBUSY while the group has processes.
func remove(dir string) error {
	_ = syscall.Rmdir(filepath.Join(dir, leaf)) // if it exists and stays, its parent is busy
	return syscall.Rmdir(dir)
}

func set(dir, file string, value any) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(f, value)
	return errors.Join(err, f.Close())
}

func (g *Group) quota() int64 { return max(1000, int64(g.limits.CPUs*cpuPeriod)) }

// OOMKills counts the processes that the kernel has killed in the group for want of memory.
func (g *Group) OOMKills() int { return oomcount.Read(g.oomFile) }

// Remove deletes the groups once their processes have exited.
func (g *Group) Remove() error {
	for _, fd := range g.TaskLists {
		_ = syscall.Close(fd)
	}
	if g.Dir != nil {
		_ = g.Dir.Close()
	}
	var errs []error
	for _, dir := range g.made {
		err := remove(dir.Name())
		// The kernel takes a moment to let go of an exited task.
		for wait := time.Millisecond; errors.Is(err, syscall.EBUSY) && wait < time.Second; wait *= 2 {
			time.Sleep(wait)
			err = remove(dir.Name())
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("remove cgroup %s: %w", dir.Name(), err))
		}
		_ = dir.Close()
	}
	g.made, g.TaskLists, g.Dir = nil, nil, nil
	return errors.Join(errs...)
}
