//go:build !linux

package unpack

import (
	"golang.org/x/sys/unix"

	"cordon/internal/durable"
)

// syncTree makes a tree durable: sync queues every write, and the fsync flushes the drive.
func syncTree(dir string) error {
	if err := unix.Sync(); err != nil {
		return err
	}
	return durable.Sync(dir)
}
