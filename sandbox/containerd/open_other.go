//go:build !linux

package containerd

import (
	"context"
	"errors"

	"cordon/sandbox"
)

var errLinux = errors.New(`the containerd engine needs Linux; set execution.engine = "docker"`)

// Offer fails: the daemon must see this machine's files.
func (Engine) Offer(context.Context) (sandbox.Offer, error) { return sandbox.Offer{}, errLinux }

// Open fails, as Offer does.
func (Engine) Open(context.Context, sandbox.Spec) (sandbox.Box, error) { return nil, errLinux }
