package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"unicode/utf8"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"cordon/internal/linkpath"
)

// Hosting is what an engine adds to a Spec to have an OCI runtime run it.
type Hosting struct {
	Args    []string // start cordon-init
	Threads int64    // cordon-init's own, which the limit on processes must leave room for
	CPUs    int      // how many the container could use without a limit
	// Source returns the host path that holds what m shows.
	// It is called in order, for every mount but a Scratch.
	Source func(m Mount) (string, error)
}

// MostPids is the highest limit that a cgroup takes.
const MostPids = 1 << 22

// Kernel files that Docker hides, or makes read-only, too.
var (
	maskedPaths = []string{
		"/proc/acpi", "/proc/asound", "/proc/interrupts", "/proc/kcore", "/proc/keys", "/proc/latency_stats",
		"/proc/sched_debug", "/proc/scsi", "/proc/timer_list", "/proc/timer_stats", "/sys/devices/virtual/powercap", "/sys/firmware",
	}
	readOnlyPaths = []string{"/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger"}
)

// Runtime turns the Spec into an OCI runtime spec, whose root is the bundle's "rootfs".
// The filter, the deadline and the files in scratch space are left to cordon-init.
func (s Spec) Runtime(h Hosting) (*specs.Spec, error) {
	mounts := []specs.Mount{
		{Destination: "/proc", Type: "proc", Source: "proc", Options: []string{"nosuid", "nodev", "noexec"}},
		{Destination: "/dev", Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "mode=755", "size=65536"}},
		{Destination: "/dev/pts", Type: "devpts", Source: "devpts", Options: []string{"nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "max=256"}},
	}
	for _, m := range s.Shown() {
		mount := specs.Mount{Destination: m.Target, Type: "tmpfs", Source: "tmpfs", Options: []string{"nosuid", "nodev"}}
		if m.Kind == Scratch {
			mount.Options = append(mount.Options, "exec", "mode=755", fmt.Sprint("uid=", s.User.UID), fmt.Sprint("gid=", s.User.GID),
				fmt.Sprint("size=", m.Size), fmt.Sprint("nr_inodes=", m.Inodes()))
		} else if source, err := h.Source(m); err != nil {
			return nil, fmt.Errorf("mount %s: %w", m.Target, err)
		} else if !utf8.ValidString(source + m.Target) {
			return nil, fmt.Errorf("mount %s: a runtime spec holds only names in UTF-8; rename it, or use the native engine", m.Target)
		} else {
			mount.Type, mount.Source, mount.Options = "bind", source, append(mount.Options, "rbind", "rprivate")
		}
		if m.ReadOnly {
			mount.Options = append(mount.Options, "ro")
		}
		mounts = append(mounts, mount)
	}

	linux := &specs.Linux{MaskedPaths: maskedPaths, ReadonlyPaths: readOnlyPaths, Resources: &specs.LinuxResources{
		Devices: []specs.LinuxDeviceCgroup{{Access: "rwm"}}, // the runtime allows its standard ones
		Memory:  &specs.LinuxMemory{Limit: new(s.Limits.MemoryBytes), Swap: new(s.Limits.MemoryBytes)},
		Pids:    &specs.LinuxPids{Limit: new(min(s.Limits.Pids+h.Threads, MostPids))},
	}}
	if cpus := s.Limits.CPUs; cpus < float64(h.CPUs) {
		const period = 100_000 // microseconds
		linux.Resources.CPU = &specs.LinuxCPU{Period: new(uint64(period)), Quota: new(max(1000, int64(cpus*period)))}
	}
	for _, kind := range []specs.LinuxNamespaceType{
		specs.MountNamespace, specs.PIDNamespace, specs.NetworkNamespace, specs.IPCNamespace, specs.UTSNamespace, specs.CgroupNamespace,
	} {
		linux.Namespaces = append(linux.Namespaces, specs.LinuxNamespace{Type: kind})
	}
	return &specs.Spec{
		Version: "1.0.2", Hostname: Hostname, Root: &specs.Root{Path: "rootfs", Readonly: true}, Mounts: mounts, Linux: linux,
		Process: &specs.Process{
			Args: h.Args, Env: []string{"GOMAXPROCS=1"}, Cwd: "/", User: specs.User{UID: uint32(s.User.UID), GID: uint32(s.User.GID)},
			Capabilities: &specs.LinuxCapabilities{}, NoNewPrivileges: true,
		},
	}, nil
}

// Shown returns the mounts that no later one covers, with each Scratch followed by what the image keeps there.
// What is read-only through its kind, or through the mount that it pins, says so.
func (s Spec) Shown() (shown []Mount) {
	for _, m := range s.Mounts {
		for _, above := range slices.Backward(shown) {
			if m.Kind == Pin && linkpath.Within(above.Target, m.Target) {
				m.ReadOnly = m.ReadOnly || above.ReadOnly
				break
			}
		}
		m.ReadOnly = m.ReadOnly || m.Kind == EmptyDir
		shown = append(slices.DeleteFunc(shown, func(below Mount) bool { return m.Kind != Pin && linkpath.Within(m.Target, below.Target) }), m)
		if m.Kind == Scratch {
			s.kept(m.Target, func(name string, isLink bool) {
				if !isLink {
					shown = append(shown, Mount{Kind: Bind, Source: s.RootFS + name, Target: name, ReadOnly: true})
				}
			})
		}
	}
	return shown
}

// KeptLinks returns the targets of the image's links in scratch space, which no mount can show.
func (s Spec) KeptLinks() map[string]string {
	links := map[string]string{}
	for _, m := range s.Shown() {
		if m.Kind == Scratch {
			s.kept(m.Target, func(name string, _ bool) {
				if target, err := os.Readlink(s.RootFS + name); err == nil {
					links[name] = target
				}
			})
		}
	}
	return links
}

// kept visits the image's entries in dir. It enters those that hold the place of a mount, which must not become read-only.
func (s Spec) kept(dir string, visit func(name string, isLink bool)) {
	if resolved, _, err := linkpath.Resolve(s.RootFS + dir); err != nil || resolved != s.RootFS+dir {
		return
	}
	entries, _ := os.ReadDir(s.RootFS + dir) // an image need not have it
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if slices.ContainsFunc(s.Mounts, func(m Mount) bool { return m.Target == name }) {
			continue
		} else if slices.ContainsFunc(s.Mounts, func(m Mount) bool { return linkpath.Within(name, m.Target) }) {
			s.kept(name, visit)
		} else {
			visit(name, entry.Type() == fs.ModeSymlink)
		}
	}
}

// Inodes bounds the files in a Scratch, since they cost kernel memory that no size counts.
func (m Mount) Inodes() int64 { return 1024 + m.Size/4096 }

// Binding leaves out a limit on CPUs that the caller could not reach anyway.
func (l Limits) Binding() Limits {
	if l.CPUs >= float64(runtime.NumCPU()) {
		l.CPUs = 0
	}
	return l
}
