package cgroup

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"

	"cordon/sandbox"
)

// makeV1 makes a child of the caller's own group in each hierarchy, so the caller's limits still apply.
func (g *Group) makeV1(own map[string]string) {
	g.Memory = g.joinV1(own, "memory", func(dir string) error {
		if err := set(dir, "memory.limit_in_bytes", g.limits.MemoryBytes); err != nil {
			return err
		}
		g.oomFile = filepath.Join(dir, "memory.oom_control")
		err := set(dir, "memory.memsw.limit_in_bytes", g.limits.MemoryBytes)
		if errors.Is(err, fs.ErrNotExist) { // swap is not accounted
			err = set(dir, "memory.swappiness", 0)
		}
		return err
	})
	g.Pids = g.joinV1(own, "pids", func(dir string) error { return set(dir, "pids.max", g.limits.Pids) })
	if g.limits.CPUs > 0 {
		g.CPU = g.joinV1(own, "cpu", func(dir string) error {
			return errors.Join(set(dir, "cpu.cfs_period_us", cpuPeriod), set(dir, "cpu.cfs_quota_us", g.quota()))
		})
	}
}

func (g *Group) joinV1(own map[string]string, controller string, limit func(dir string) error) sandbox.Mechanism {
	path, mounted := own[controller]
	if !mounted {
		return ""
	}
	dir, err := g.make(filepath.Join(mountPoint, controller, path))
	if err != nil || limit(dir.Name()) != nil {
		return ""
	}
	tasks, err := syscall.Open(filepath.Join(dir.Name(), "tasks"), syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	g.TaskLists = append(g.TaskLists, tasks)
	return sandbox.CgroupV1
}
