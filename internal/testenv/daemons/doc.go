// Package daemons starts private Docker, Podman and containerd daemons for tests and benchmarks, on Linux.
//
// Each has its own socket, configuration, directories and network namespace. It shares its caller's
// mount namespace, so it sees what the caller mounts later; only rootless Podman makes one of its own.
package daemons
