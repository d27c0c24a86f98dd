//go:build !linux

package oci

import (
	"context"
	"errors"

	"cordon/sandbox"
)

// Open fails: the runtimes are made for Linux.
func (Engine) Open(context.Context, sandbox.Spec) (sandbox.Box, error) {
	return nil, errors.New(`the oci engine needs Linux; set execution.engine = "docker"`)
}
