// Package tunnel is cordon-init's end of a byte stream to its owner. It speaks to the supervisor
// as an owner on the same kernel would, and carries the bytes of the descriptors that this involves.
package tunnel
