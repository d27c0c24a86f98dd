// Package containerd is the engine for a local containerd, in which Cordon has a namespace of its own.
//
// The daemon is trusted: whoever can use its socket can enter a box, and become root.
package containerd

import "cordon/internal/daemonbox"

// Engine opens boxes as containers of the daemon at Socket.
type Engine struct {
	Site   daemonbox.Site
	Socket string // "" for containerd's usual one
	// Workspace is canonical. A socket in it is refused, since a step could put its own there.
	Workspace string
}

// Name returns "containerd".
func (Engine) Name() string { return "containerd" }
