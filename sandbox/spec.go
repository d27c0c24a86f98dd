// Package sandbox describes a container with no network and no privilege, and the engines that open one.
//
// An Engine opens a Box from an immutable Spec; a Box executes commands and
// closes. A Spec has no field for a network or a capability, so no caller can
// ask for one. This package decides nothing: it mounts whatever it is told to.
// Use package runner for anything that comes from a workspace or a model.
package sandbox

import (
	"cmp"
	"fmt"
	"io/fs"
)

// Hostname is the name of every box.
const Hostname = "cordon"

// Spec is everything that a box can see and use.
type Spec struct {
	RootFS string // host directory of the unpacked image; always read-only
	Image  Image  // where RootFS comes from; without it, an engine that needs an image packs RootFS
	User   User
	Mounts []Mount // applied in order, so a parent comes before its children
	Limits Limits
	Guard  Guard
}

// User is the identity that commands run as. It is the one that the engine offers.
type User struct{ UID, GID int }

// MountKind says where a mount's content comes from.
type MountKind int

// The kinds of mount.
const (
	// Bind shows the host path Source, in which no link is followed.
	Bind MountKind = iota + 1
	// Scratch is a private, executable directory in memory, of at most Size bytes. It starts with Files.
	Scratch
	// Content is a file that holds Data.
	Content
	// EmptyDir is a read-only directory with nothing in it.
	EmptyDir
	// Pin mounts Target on itself: it can no longer be renamed or removed.
	Pin
)

// Mount places one thing at Target. A missing Target is made, but never inside a Bind.
type Mount struct {
	Kind     MountKind
	Target   string
	Source   string
	Data     []byte
	Size     int64
	Files    map[string][]byte // by path from Target
	ReadOnly bool
	// Watched ends every command if the host replaces Target, which detaches the mount.
	Watched bool
}

// Limits bound all of a box's processes together. Each must be positive.
type Limits struct {
	MemoryBytes int64
	CPUs        float64
	Pids        int64
}

// Guard is what the box's first process upholds for its owner, even after the owner has died.
type Guard struct {
	// GitConfigs are visible Git configuration files. Commands end if one gains a credential.
	GitConfigs []string
	// Areas, below the directory Root, are put back if the owner dies without closing the box.
	Root  string
	Areas []Area
}

// AreaKind says which files in an Area matter.
type AreaKind int

// The kinds of area.
const (
	AnyFile  AreaKind = iota // every file
	ToolFile                 // every file but notes and ignore lists
	Whole                    // the path itself, with all that it holds
)

// Area is a path that no mount protects, and the state in which commands found it.
// All paths are relative to the guard's root.
type Area struct {
	Path    string
	Kind    AreaKind
	Files   map[string]File // none when Path was absent
	Mounted []string        // paths within that a mount does protect
}

// File is a regular file's bytes or a link's target.
type File struct {
	Mode fs.FileMode
	Data []byte
}

// Mechanism names what enforces a limit.
type Mechanism string

// The mechanisms.
const (
	CgroupV1  Mechanism = "cgroup-v1"
	CgroupV2  Mechanism = "cgroup-v2"
	Watchdog  Mechanism = "watchdog"
	Affinity  Mechanism = "affinity"
	Rlimit    Mechanism = "rlimit"
	AllCPUs   Mechanism = "all-cpus" // the limit is no lower than what the caller has
	InitTimer Mechanism = "init-timer"
	Kernel    Mechanism = "gvisor" // its own kernel counts
	Nothing   Mechanism = "none"   // only on the host
)

// Boundary names what lies between a box and the host.
type Boundary string

// The boundaries.
const (
	Container Boundary = "container" // namespaces of the host's kernel
	GVisor    Boundary = "gvisor"    // those, around a kernel of the box's own
	NoSandbox Boundary = "none"
)

// Enforcement names the mechanism of each limit in an open box.
type Enforcement struct {
	Memory Mechanism `json:"memory"`
	CPU    Mechanism `json:"cpu"`
	Pids   Mechanism `json:"pids"`
	Time   Mechanism `json:"time"`

	Sandbox Boundary `json:"sandbox,omitempty"`
}

// WithSubstitutes completes a container's Enforcement: each limit that no cgroup took gets what cordon-init can do itself.
func (e Enforcement) WithSubstitutes(binding Limits) (Enforcement, error) {
	e.Memory, e.Pids, e.Time, e.Sandbox = cmp.Or(e.Memory, Watchdog), cmp.Or(e.Pids, Rlimit), InitTimer, Container
	switch {
	case binding.CPUs == 0:
		e.CPU = AllCPUs
	case e.CPU != "":
	case binding.CPUs >= 1:
		e.CPU = Affinity
	default:
		return e, fmt.Errorf("a limit of %g CPUs needs a cgroup, and this user has none; ask for at least 1, or see `cordon doctor`", binding.CPUs)
	}
	return e, nil
}

// ByCgroups reports whether no limit depends on a substitute for a cgroup.
func (e Enforcement) ByCgroups() bool {
	return e.Memory != Watchdog && e.CPU != Affinity && e.Pids != Rlimit && e.Memory != Nothing && e.CPU != Nothing && e.Pids != Nothing
}
