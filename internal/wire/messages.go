// Package wire is the protocol between a box's owner and its cordon-init.
package wire

import (
	"syscall"
	"time"

	"cordon/sandbox"
)

// Version changes with the messages, so that mismatched programs refuse each other.
const Version = "1"

// The roles of cordon-init. Its arguments are a role and Version.
const (
	RoleBox    = "box"    // be the first process of a box
	RoleWait   = "wait"   // keep a user namespace alive until stdin ends
	RoleCommit = "commit" // commit the Git transaction on stdin
)

// InitThreads is how many threads cordon-init starts before any command can use up the process limit.
const InitThreads = 10

// Request goes to cordon-init. Exactly one of its operations is set.
type Request struct {
	ID       uint64
	Setup    *Setup
	Start    *Start
	Signal   syscall.Signal
	Terminal bool // answered with the two ends of a pseudo-terminal
	Close    bool // the owner is alive and takes over the guard's areas
}

// Setup is the first request. Its files are the cgroup task lists to join
// and then, if Trees is set, the mount tree of the image and of each Bind.
type Setup struct {
	Spec        sandbox.Spec
	Enforcement sandbox.Enforcement
	TaskLists   int
	Trees       bool
}

// Start executes a command.
type Start struct {
	// Streams says which of the request's files is stdin, stdout, stderr and the controlling terminal.
	// NoFile stands for the box's /dev/null, or for no terminal.
	Streams [4]int

	Args, Env  []string
	Dir        string
	Timeout    time.Duration
	KeepOthers bool
}

// NoFile is a stream that is not connected.
const NoFile = -1

// Event comes from cordon-init. Each request but Signal and Close gets one final event with its ID.
type Event struct {
	ID      uint64
	Stopped bool // not final
	Result  sandbox.Result
	Err     string
	Errno   syscall.Errno
}
