// Package native is the engine that needs no daemon, no root and no other program: it starts
// cordon-init in new namespaces itself. It needs Linux 5.14 or later, with user namespaces.
//
// It shares the host's kernel, so it does not protect against a flaw in that kernel.
package native

import (
	"context"

	"cordon/sandbox"
)

// Engine opens boxes on this host.
type Engine struct {
	// Init is the path of the cordon-init program.
	Init string
}

// Name returns "native".
func (Engine) Name() string { return "native" }

// Offer cannot fail: what this host lacks shows when a box is opened.
func (Engine) Offer(context.Context) (sandbox.Offer, error) { return offer(), nil }

func offer() sandbox.Offer { return sandbox.Offer{User: sandbox.StandIn(), MountsOnLinks: true} }
