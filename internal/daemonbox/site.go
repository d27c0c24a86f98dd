// Package daemonbox is what the engines with a daemon have in common: the host files that stand for
// a Spec's mounts, the connection to the guest, and knowing whose owner has died.
//
// A daemon mounts by name and with its own ideas, so the guest checks the result before any command runs.
package daemonbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"cordon/internal/durable"
	"cordon/internal/idmap"
	"cordon/sandbox"
)

// Labels of every container.
const (
	LabelBox  = "cordon.box"  // its name
	LabelHome = "cordon.home" // Site.Owner
)

const namePrefix = "cordon-"

// Site is one Cordon home's place for boxes.
type Site struct {
	Init string // the path of a cordon-init for Linux
	Dir  string // canonical; holds a locked directory for each open box
}

// Owner is the value of LabelHome. A copy of the home, or another at the same path, has another.
func (s Site) Owner() (string, error) {
	var st syscall.Stat_t
	if err := cmp.Or(os.MkdirAll(s.Dir, 0o700), syscall.Stat(s.Dir, &st)); err != nil {
		return "", fmt.Errorf("make the directory for boxes: %w", durable.Explain(err))
	}
	sum := sha256.Sum256(fmt.Append(nil, s.Dir, " ", st.Ino))
	return fmt.Sprintf("%x", sum[:16]), nil
}

// Offer returns what the daemon behind socket offers.
func Offer(ctx context.Context, socket string) (sandbox.Offer, error) {
	server, err := serverUID(ctx, socket)
	if err != nil {
		return sandbox.Offer{}, fmt.Errorf("find out who serves %s: %w", socket, err)
	}
	uid, rootless := os.Geteuid(), server != 0
	switch {
	case rootless && server != uid:
		return sandbox.Offer{}, fmt.Errorf("user %d serves %s, and would own the step's files; use a daemon that runs as root or as you", server, socket)
	case rootless: // it has only the name 0 for the caller
		return sandbox.Offer{}, nil
	case uid == 0:
		return sandbox.Offer{User: sandbox.User{UID: idmap.Unprivileged, GID: idmap.Unprivileged}}, nil
	}
	return sandbox.Offer{User: sandbox.User{UID: uid, GID: cmp.Or(os.Getegid(), idmap.Unprivileged)}}, nil
}

// machineCPUs counts those that a daemon's container can use. The caller's own affinity does not reach it.
func machineCPUs() int {
	present, _ := filepath.Glob("/sys/devices/system/cpu/cpu[0-9]*")
	return max(len(present), runtime.NumCPU())
}
