package oci

import (
	"encoding/json"
	"os"
	"strconv"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"cordon/internal/initclient"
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
	// remounts means that it must make every mount again, though the keeper has put them all in the bundle's root.
	// gVisor may work on files from another mount namespace, where the host's kernel lets a mount point be renamed.
	remounts bool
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
		way: wire.WayStdio, threads: wire.TunnelThreads, nesting: "CAP_SETUID", remounts: true,
		hostTasks: func(pids int64) int64 { return 4*pids + 256 },
	}
)

// config is the bundle's config.json.
func (r runtime) config(spec sandbox.Spec) ([]byte, error) {
	user := spec.User
	spec.User = sandbox.User{} // until the first process has nested
	if !r.remounts {
		spec.Mounts = nil
	}
	config, err := spec.Runtime(sandbox.Hosting{
		Args:   []string{wire.InitPath, wire.RoleNest, wire.Version, r.way, strconv.Itoa(user.UID), strconv.Itoa(user.GID)},
		Source: func(m sandbox.Mount) (string, error) { return wire.BundleRoot + m.Target, nil },
	})
	if err != nil {
		return nil, err
	}
	if !r.remounts { // unless /dev is a bind mount, runc fills it
		config.Mounts = append(config.Mounts[:1], specs.Mount{Destination: "/dev", Type: "bind", Source: wire.BundleRoot + "/dev", Options: []string{"rbind"}})
	}
	only := []string{r.nesting}
	config.Process.Capabilities = &specs.LinuxCapabilities{Bounding: only, Permitted: only, Effective: only}
	// The keeper holds the cgroups, and the guest mounts a /proc of its own, which a masked one would forbid.
	config.Linux.Resources, config.Linux.MaskedPaths, config.Linux.ReadonlyPaths = nil, nil, nil
	return json.Marshal(config)
}

// inside is the guest's part of the Spec. The guard is left to the keeper, which alone sees the host's files as they are.
func (r runtime) inside(spec sandbox.Spec) sandbox.Spec {
	part := sandbox.Spec{User: spec.User, Limits: spec.Limits}
	for _, m := range spec.Mounts {
		if m.Kind == sandbox.Scratch {
			if !r.remounts {
				m.Files = nil // the keeper has made them
			}
			part.Mounts = append(part.Mounts, m)
		}
	}
	return part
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
