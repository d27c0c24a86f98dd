// Package host is the engine that is no sandbox. A command runs as the caller, with the caller's files and network.
//
// It ignores a Spec's image, user and mounts. What remains is the environment that a command is given, its
// deadline and, where the caller can have a cgroup, its limits. A command that wants to can escape all three.
package host

import (
	"context"
	"os"

	"cordon/sandbox"
)

// Engine runs commands on this host.
type Engine struct {
	// Init is the path of the cordon-init program.
	Init string
}

// Name is that of the engine in records, and of the mode in policy.
const Name = "host"

// Name returns Name.
func (Engine) Name() string { return Name }

// Offer is the caller, even if that is root.
func (Engine) Offer(context.Context) (sandbox.Offer, error) {
	return sandbox.Offer{User: sandbox.User{UID: os.Geteuid(), GID: os.Getegid()}}, nil
}
