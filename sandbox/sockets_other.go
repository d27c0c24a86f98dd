//go:build !linux

package sandbox

// BlocksHostSockets reports whether this kernel lets a box refuse connections to the
// socket files of host processes that lie in a mounted directory.
func BlocksHostSockets() bool { return false }
