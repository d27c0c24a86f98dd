package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"cordon/sandbox"
)

// makeV2 makes the group directly, where the caller may and parent offers every controller needed.
func (g *Group) makeV2(parent string) bool {
	offered, _ := os.ReadFile(filepath.Join(parent, "cgroup.subtree_control"))
	has := func(controller string) bool { return slices.Contains(strings.Fields(string(offered)), controller) }
	if !has("memory") || !has("pids") || g.limits.CPUs > 0 && !has("cpu") || syscall.Access(filepath.Join(parent, "cgroup.procs"), 2) != nil {
		return false
	}
	dir, err := g.make(parent)
	if err != nil {
		return false
	}
	for file, value := range g.filesV2() {
		_ = set(dir.Name(), file, value) // confirm sees what took effect
	}
	g.confirm(dir.Name())
	g.Dir = dir
	return true
}

func (g *Group) filesV2() map[string]string {
	files := map[string]string{
		"memory.max":      strconv.FormatInt(g.limits.MemoryBytes&^int64(os.Getpagesize()-1), 10),
		"memory.swap.max": "0",
		"pids.max":        strconv.FormatInt(g.limits.Pids, 10),
	}
	if g.limits.CPUs > 0 {
		files["cpu.max"] = fmt.Sprint(g.quota(), " ", cpuPeriod)
	}
	return files
}

// confirm claims only the limits that the kernel shows. Systemd accepts one that it was not delegated.
func (g *Group) confirm(dir string) {
	want := g.filesV2()
	holds := func(file string) bool {
		data, err := os.ReadFile(filepath.Join(dir, file))
		return err == nil && strings.TrimSpace(string(data)) == want[file]
	}
	if holds("memory.max") && (holds("memory.swap.max") || !hasSwap()) {
		g.Memory, g.oomFile = sandbox.CgroupV2, filepath.Join(dir, "memory.events")
	}
	if holds("pids.max") {
		g.Pids = sandbox.CgroupV2
	}
	if holds("cpu.max") {
		g.CPU = sandbox.CgroupV2
	}
}

func hasSwap() bool {
	var info syscall.Sysinfo_t
	return syscall.Sysinfo(&info) != nil || info.Totalswap > 0
}
