// Package native is the engine that needs no daemon, no root and no other program: it starts
// cordon-init in new namespaces itself. It needs Linux 5.14 or later, with user namespaces.
//
// It shares the host's kernel, so it does not protect against a flaw in that kernel.
package native

// Engine opens boxes on this host.
type Engine struct {
	// Init is the path of the cordon-init program.
	Init string
}

// Name returns "native".
func (Engine) Name() string { return "native" }
