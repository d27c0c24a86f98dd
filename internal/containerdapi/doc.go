// Package containerdapi connects to a local containerd, on Linux, and gives it Cordon's images.
//
// It believes the engine: whoever can use the same socket can change what the engine holds and reports.
package containerdapi
