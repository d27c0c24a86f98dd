package oci

import (
	"encoding/json"
	"os"
	"slices"
	"strconv"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"cordon/internal/initclient"
	"cordon/internal/linkpath"
	"cordon/internal/wire"
	"cordon/sandbox"
)

// runtime is what differs between the two.
type runtime struct {
	boundary sandbox.Boundary
	args     []string
	way      string
	threads  int64
	nesting  string // the capability with which the first process gives the guest its user
	// hostTasks bounds what the host's kernel runs for a box of so many processes.
	hostTasks func(pids int64) int64
}

var (
	runc = runtime{
		boundary: sandbox.Container, args: []string{"--rootless=true", "run", "--no-new-keyring", "--preserve-fds=1"},
		way: wire.WayDescriptor, threads: wire.InitThreads, nesting: "CAP_SETFCAP",
		hostTasks: func(pids int64) int64 { return pids + 48 },
	}
	// No descriptor can leave gVisor.
	runsc = runtime{
		boundary: sandbox.GVisor, args: []string{"--rootless", "--ignore-cgroups", "--network=none", "run"},
		way: wire.WayStdio, threads: wire.TunnelThreads, nesting: "CAP_SETUID",
		hostTasks: func(pids int64) int64 { return min(4*pids+256, 1<<22-wire.InitThreads) },
	}
)

// config is the bundle's config.json.
func (r runtime) config(spec sandbox.Spec) ([]byte, error) {
	user := spec.User
	spec.User = sandbox.User{} // until the first process has nested
	spec.Mounts = r.remade(spec.Mounts)
	config, err := spec.Runtime(sandbox.Hosting{
		Args:   []string{wire.InitPath, wire.RoleNest, wire.Version, r.way, strconv.Itoa(user.UID), strconv.Itoa(user.GID)},
		Source: func(m sandbox.Mount) (string, error) { return wire.BundleRoot + m.Target, nil },
	})
	if err != nil {
		return nil, err
	}
	only := []string{r.nesting}
	config.Process.Capabilities = &specs.LinuxCapabilities{Bounding: only, Permitted: only, Effective: only}
	// The keeper holds the cgroups, and the guest mounts a /proc of its own, which a masked one would forbid.
	config.Linux.Resources, config.Linux.MaskedPaths, config.Linux.ReadonlyPaths = nil, nil, nil
	return json.Marshal(config)
}

// remade returns the mounts that the runtime must make, though the keeper has put them all in the bundle's root.
// runc covers only /dev. gVisor must know every one: it may work on files from another
// mount namespace, where the host's kernel lets a mount point be renamed.
func (r runtime) remade(mounts []sandbox.Mount) []sandbox.Mount {
	return slices.DeleteFunc(slices.Clone(mounts), func(m sandbox.Mount) bool {
		return r.boundary != sandbox.GVisor && !linkpath.Within("/dev", m.Target)
	})
}

// divide returns what enforces each limit, and the parts that the keeper and the guest take on.
// Only the guest can count processes exactly, and only the keeper sees what gVisor's own memory costs.
func (r runtime) divide(by sandbox.Enforcement) (all, keeper, guest sandbox.Enforcement) {
	by.Sandbox = r.boundary
	keeper, guest = sandbox.Enforcement{CPU: by.CPU}, by
	if guest.Pids = sandbox.Rlimit; r.boundary == sandbox.GVisor {
		by.Pids, keeper.Memory, guest.Memory, guest.CPU = sandbox.Kernel, by.Memory, "", ""
	}
	return by, keeper, guest
}

func (r runtime) link(fd int) initclient.Link {
	if r.way == wire.WayDescriptor {
		return initclient.Socket(fd)
	}
	_ = unix.SetNonblock(fd, true) // it cannot fail on a new socket
	return initclient.Stream(os.NewFile(uintptr(fd), "box connection"))
}
