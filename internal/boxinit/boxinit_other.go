//go:build !linux

package boxinit

import "errors"

// Serve fails: a box runs on Linux.
func Serve() error { return errors.New("a box needs Linux") }
