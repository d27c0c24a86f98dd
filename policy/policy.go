// Package policy merges Cordon's configuration layers and explains the result.
//
// [Load] reads the managed, user and project layers and applies the flags of one
// call. Managed values are ceilings that no other layer can loosen.
// [Policy.Settings] names the source of each value, and [Policy.Decide] judges a
// command line.
//
// The package only reads files, and enforces nothing itself. Command rules see a
// command line, not what the program goes on to run: they catch mistakes, while
// the sandbox is the security boundary.
package policy

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"
)

// Policy is the effective configuration of one call. Treat it as read-only; it
// is then safe for concurrent use.
type Policy struct {
	AllowedModes       []string // the agent modes that may be chosen
	AllowProjectConfig bool
	Execution          Execution
	Network            Network
	Registries         Registries
	Memory             Memory
	MemoryAccess       MemoryAccess
	Shield             Shield
	Agent              Agent
	Dispatch           Dispatch
	Docs               Docs
	Skills             Skills
	Providers          Providers
	Web                Web
	HLM                HLM
	Energy             Energy
	Eval               Eval
	Kube               Kube
	Journal            Journal
	Paths              Paths
	Commands           []Rule // managed rules first, then the user's, then the project's
	Project            Project

	settings        []Setting
	managed         bool
	imageFixed      bool
	privateCeilings [][]string // each managed list of private origins
}

// Execution says where a step runs and what it may use.
type Execution struct {
	Mode           string   // "container" or "host"
	Engine         string   // "native", "oci", "docker", "containerd" or "kube"; "host" exactly when Mode is
	Runtime        string   // for the oci engine: "runc", "runsc", or an absolute path whose base name starts with one of them
	Socket         string   // the absolute path of the daemon's socket, or ""
	DockerContext  string   // the name of a Docker context, or ""; never set together with Socket
	SELinuxLabel   string   // "disable", "type:NAME", or "" for the engine's own
	Image          string   // a digest, or "" when nothing names one yet
	AllowedImages  []string // empty when any image may run; otherwise it holds Image
	AllowBuild     bool     // whether an image may be built from a Dockerfile
	SystemImages   string   // the directory of the system image store, which need not exist
	MemoryMB       int64
	CPUs           float64
	Pids           int64
	Timeout        time.Duration
	RequireCgroups bool
	ReadOnlyMounts []string // canonical paths, which need not exist
	PassEnv        []string // variable names, those of Flags.PassEnv included
}

// Network bounds the connections of the host process. A step never has a network.
type Network struct {
	Mode                string   // "unrestricted", "local-only", "allowlist" or "local-only+allowlist"
	LocalOnly           bool     // a destination must be on loopback
	Allowlist           bool     // a destination must be in AllowedOrigins
	AllowedOrigins      []string // lower-case scheme://host[:port], without a default port
	PrivateOrigins      []string // origins that may resolve to a private address
	AllowHostedFallback bool
	Proxy               string // an origin, or "" for none
	CABundle            string // a PEM file of authorities to trust beside the system's, or ""
}

// MemoryAccess says which memories, beyond the workspace's own, an agent may use.
type MemoryAccess struct {
	ReadGlobal, WriteGlobal               bool
	ReadOtherProjects, WriteOtherProjects bool
}

// Shield says how text that goes to or comes from a model is screened.
type Shield struct {
	Mode             string // "off", "warn" or "block"
	BlockCredentials bool
}

// Paths holds the configured patterns of all layers, without the built-in ones.
// Each is a doublestar glob anchored at the top of the workspace, and covers
// everything below a directory that it matches.
type Paths struct {
	Hidden, Visible, ReadOnly, NoWrite, NoDelete []string
}

// The layers that a value can come from.
const (
	LayerManaged = "managed"
	LayerUser    = "user"
	LayerProject = "project"
	LayerFlag    = "flag"
	LayerDefault = "default"
)

// Setting is an effective value and where it comes from.
type Setting struct {
	Key    string `json:"key"`
	Value  any    `json:"value"` // bool, int64, float64, string, []string or Rule; a duration is a string
	Layer  string `json:"layer"`
	Source string `json:"source"` // the file, if a file set the value
	Note   string `json:"note"`   // why the value is not the one configured, or other context
}

// Managed reports whether any managed file applies.
func (p *Policy) Managed() bool { return p.managed }

// ImageFixed reports whether managed policy restricts which images may run.
// If so, Execution.Image is set and is one of them.
func (p *Policy) ImageFixed() bool { return p.imageFixed }

// Settings lists every key in the order of the reference page. A path list that
// adds up across layers appears once for each file that sets it, and "commands"
// once for each rule.
func (p *Policy) Settings() []Setting {
	settings := slices.Clone(p.settings)
	slices.SortStableFunc(settings, func(a, b Setting) int {
		return cmp.Compare(keyIndex(a.Key), keyIndex(b.Key))
	})
	return settings
}

// Setting returns the first entry of Settings for a key such as
// "execution.timeout", or the zero Setting if there is no such key.
func (p *Policy) Setting(key string) Setting {
	for _, s := range p.settings {
		if s.Key == key {
			return s
		}
	}
	return Setting{}
}

// Digest identifies the effective values, whichever layers they come from and in
// whatever order their lists were written.
func (p *Policy) Digest() string {
	var facts []string
	for _, s := range p.settings {
		switch v := s.Value.(type) {
		case []string:
			for _, item := range v {
				facts = append(facts, fmt.Sprintf("%s %q", s.Key, item))
			}
		case Rule:
			facts = append(facts, fmt.Sprintf("%s %s %q", s.Key, v.Decision, v.Match))
		default:
			if neutral := keys[keyIndex(s.Key)].neutral; neutral == nil || v != neutral && s.Layer != LayerDefault {
				facts = append(facts, fmt.Sprintf("%s %#v", s.Key, v))
			}
		}
	}
	slices.Sort(facts)
	text := []byte("cordon policy 1\n")
	for _, fact := range slices.Compact(facts) {
		text = append(append(text, fact...), '\n')
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}
