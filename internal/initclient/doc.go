// Package initclient is a sandbox.Box on top of a running cordon-init. An engine only has to start
// that program in a container, and hand over a Unix socket or a byte stream that leads to it.
package initclient
