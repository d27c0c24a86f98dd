//go:build !linux

package initclient

import "os"

// newPipeSource reads ahead, since only Linux can look into a pipe.
func newPipeSource(f *os.File) (source, error) { return readerSource{f}, nil }
