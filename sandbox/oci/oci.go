// Package oci is the engine that has runc, or gVisor's runsc, run a runtime-spec bundle without root.
//
// One cordon-init builds the bundle in namespaces of its own and keeps watch outside, and the runtime
// starts another inside. Under runsc the box has a kernel of its own, so a command must find a flaw in that
// before it can look for one in the host's.
package oci

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"cordon/sandbox"
)

// Engine opens boxes on this host.
type Engine struct {
	Init string // the path of cordon-init
	// Runtime is "runc" or "runsc", or the absolute path of a program whose name starts with one of those.
	Runtime string
}

// Name returns "oci".
func (Engine) Name() string { return "oci" }

// Offer fails if the runtime is missing.
func (e Engine) Offer(context.Context) (sandbox.Offer, error) {
	_, err := e.program()
	return e.offer(), err
}

func (e Engine) offer() sandbox.Offer {
	return sandbox.Offer{User: sandbox.StandIn(), MountsOnLinks: !e.IsGVisor(), OwnInodes: e.IsGVisor()}
}

// IsGVisor reports whether the runtime is runsc.
func (e Engine) IsGVisor() bool { return strings.HasPrefix(filepath.Base(e.Runtime), "runsc") }

// systemDirs stand in for PATH, which may lead into a workspace.
var systemDirs = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

func (e Engine) program() (string, error) {
	if filepath.IsAbs(e.Runtime) {
		if _, err := exec.LookPath(e.Runtime); err != nil {
			return "", fmt.Errorf("find the OCI runtime: %w; install it, or correct execution.runtime", err)
		}
		return e.Runtime, nil
	}
	for _, dir := range systemDirs {
		if _, err := os.Stat(filepath.Join(dir, e.Runtime)); !errors.Is(err, os.ErrNotExist) {
			return filepath.Join(dir, e.Runtime), nil
		}
	}
	return "", fmt.Errorf("the OCI runtime %s is in none of %s; install it, or give its path as execution.runtime", e.Runtime, strings.Join(systemDirs, ", "))
}
