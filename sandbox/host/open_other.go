//go:build !linux

package host

import (
	"context"
	"errors"

	"cordon/sandbox"
)

// Open fails: only Linux hands a process the orphans of its children, which the deadline needs.
func (Engine) Open(context.Context, sandbox.Spec) (sandbox.Box, error) {
	return nil, errors.New(`host mode needs Linux; set execution.mode = "container"`)
}
