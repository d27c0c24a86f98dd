// Package boxinit is cordon-init as the first process of a box. It builds the file system, or checks the one that
// an engine built, gives up its privileges, and then executes, times and reaps commands until its owner closes
// the box or dies. The same supervisor keeps an OCI runtime from outside, and runs host mode's commands.
//
// It must not import net or os/user: with cgo, a process cannot change all its threads at once.
package boxinit
