package cli

import (
	"cmp"
	"os"

	"cordon/internal/console"
	"cordon/internal/progress"
	"cordon/internal/termtext"
	"cordon/policy"
)

// Host is a command that runs others in its own process. It keeps the terminal and the signals.
type Host struct {
	Flags    policy.Flags                     // stand in for those that a command is not given
	ReadOnly bool                             // checks get a workspace that they cannot write
	Confirm  func(question, diff string) bool // both may hold any bytes
}

// Hosted returns an invocation in a's workspace that has no input, and no way to the terminal but host.
func (a *App) Hosted(host Host, stdin, stdout, stderr *os.File, meter *progress.Meter) *App {
	return &App{Stdin: stdin, Stdout: stdout, Stderr: stderr, Extra: a.Extra, Programs: a.Programs, Host: &host, Meter: meter, workspace: a.workspace}
}

// Confirm asks for the user's word. A diff that the question is about has been printed already, but a Host shows it again.
func (a *App) Confirm(question, diff string) bool {
	if a.Meter.Clear(); a.Host != nil {
		return a.Host.Confirm(question, diff)
	}
	return console.Confirm(a.Stdin, a.Stderr, termtext.Line(question))
}

// under fills in what a command's own flags leave open.
func (h *Host) under(own policy.Flags) policy.Flags {
	f := h.Flags
	own.Engine, own.Image, own.Timeout = cmp.Or(own.Engine, f.Engine), cmp.Or(own.Image, f.Image), cmp.Or(own.Timeout, f.Timeout)
	own.MemoryMB, own.CPUs, own.Pids = cmp.Or(own.MemoryMB, f.MemoryMB), cmp.Or(own.CPUs, f.CPUs), cmp.Or(own.Pids, f.Pids)
	own.Model, own.FastModel, own.Mode = cmp.Or(own.Model, f.Model), cmp.Or(own.FastModel, f.FastModel), cmp.Or(own.Mode, f.Mode)
	own.MaxTurns, own.MaxTokens = cmp.Or(own.MaxTurns, f.MaxTurns), cmp.Or(own.MaxTokens, f.MaxTokens)
	return own
}
