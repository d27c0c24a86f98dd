package runner

import (
	"io"
	"os"
	"time"

	"cordon/internal/hold"
	"cordon/internal/journal"
	"cordon/sandbox"
)

// Statuses that stand in for the command's own.
const (
	StatusTimedOut = 124
	StatusRefused  = 125 // also for a failure of the sandbox
)

// Step is one command.
type Step struct {
	Args     []string
	Shell    bool     // Args are for the image's shell, which is meant to be used for long
	Git      bool     // a Git step, which `git` as the command is anyway
	ReadOnly bool     // the workspace cannot be written
	Env      []string // further variables, each as NAME=VALUE

	Dir     string        // where it starts, from the top of the workspace, instead of the current directory
	Timeout time.Duration // if set, and shorter than the policy's, its time limit
	Session string        // recorded, to group steps
	Check   *Check        // for a verifier
	Job     *Job          // for one of Cordon's own computations
	// Stage, if set, is the stage that the step works on instead of the workspace: an id, StageCurrent or StageNew.
	Stage string
	// Shared, if set, is the box to run in. A step that needs other mounts gets a box of its own all the same:
	// a Git step, a verifier, and one that only a path rule makes staged.
	Shared *SharedBox
	// Trailers, each as "Name: value", are added to the commits that a Git step makes.
	Trailers []string

	// Nil input is empty. Nil output is hashed like any other, and then dropped.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Terminal       Terminal

	// Signals are forwarded. SIGINT, SIGTERM, SIGHUP and SIGKILL also cancel the step, as the end
	// of its context does: the command is killed after a few seconds, or at another SIGINT.
	Signals <-chan os.Signal
}

// Terminal connects a step to the user's terminal and job control.
type Terminal interface {
	// Attach sets up cmd for a terminal of the box's own, whose output goes through its Tap.
	// signal sends to the command, and a SIGKILL cancels the step.
	Attach(box sandbox.Box, cmd *sandbox.Command, signal func(os.Signal)) error
	// Detach gives the terminal back, and reports whether the user's last input interrupted the command.
	Detach() (interrupted bool)
}

// Receipt is the journal's record of a step, and what became of the step's work.
type Receipt struct {
	journal.Record
	Held    []hold.Held `json:"held,omitempty"`
	Dropped []string    `json:"git_dropped,omitempty"`
	Rescued []string    `json:"git_rescued,omitempty"`
}
