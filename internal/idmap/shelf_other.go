//go:build !linux

package idmap

import (
	"errors"

	"cordon/sandbox"
)

var errLinux = errors.New("a step never runs as the host's root, and only Linux can map root's files to another user; run Cordon as an ordinary user")

// Shelf cannot be made here.
type Shelf struct{}

// NewShelf fails.
func NewShelf(string) (*Shelf, error) { return nil, errLinux }

// Put fails.
func (*Shelf) Put(sandbox.Mount) (string, error) { return "", errLinux }

// Close has nothing to remove.
func (*Shelf) Close() error { return nil }

// ClearWhenFree fails.
func ClearWhenFree(string) error { return errLinux }

// Sweep has nothing to clear.
func Sweep() {}
