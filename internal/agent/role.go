package agent

import "cordon/internal/provider"

// Role makes an agent a worker, whose turn ends with a result that it hands in through a tool, and not with an answer.
// Its caller runs the checks, so there is no finish contract.
type Role struct {
	Prompt   string // instead of the usual way to work
	Reminder string // for a reply with no tool call
	// Ended is asked before each request and each call. It goes by the transcript, so that it holds for a resumed turn too.
	Ended func() bool
	// Budget is asked before each request, with what the turn has used. Its error is a limit.
	Budget func(provider.Usage) error
}

func (r *Role) ended() bool { return r != nil && r.Ended() }

// Fenced puts text between tags that it cannot close.
func Fenced(tag, text string) string { return fenced(tag, text) }
