// Package initclient is a sandbox.Box on top of a running cordon-init. An engine
// only has to start that program in a container and hand over the connection.
package initclient
