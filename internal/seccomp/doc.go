// Package seccomp is the system call filter of every box: Docker's default list, made stricter.
package seccomp

//go:generate go run ./gen
