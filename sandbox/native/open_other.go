//go:build !linux

package native

import (
	"context"
	"errors"

	"cordon/sandbox"
)

// Open fails: the engine is made of Linux namespaces.
func (Engine) Open(context.Context, sandbox.Spec) (sandbox.Box, error) {
	return nil, errors.New("the native engine needs Linux; set execution.engine = \"docker\"")
}
