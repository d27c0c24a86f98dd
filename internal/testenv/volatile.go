package testenv

import (
	"os"
	"path/filepath"
)

// Volatile returns a canonical directory for a test that flushes thousands of files: one in memory, if there is one.
func Volatile() string {
	dir, err := filepath.EvalSymlinks("/dev/shm")
	if err != nil {
		dir, _ = filepath.EvalSymlinks(os.TempDir()) // a test fails on what is left
	}
	return dir
}
