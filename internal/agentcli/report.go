package agentcli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"cordon/internal/agent"
	"cordon/internal/agentrun"
	"cordon/internal/cli"
	"cordon/internal/console"
	"cordon/internal/doccapture"
	"cordon/internal/journal"
	"cordon/internal/provider"
	"cordon/internal/termtext"
	"cordon/internal/tools"
)

// startEvent opens the stream of --json.
type startEvent struct {
	Type         string     `json:"type"`
	Conversation string     `json:"conversation"`
	Session      string     `json:"session"`
	Model        string     `json:"model"`
	Mode         tools.Mode `json:"mode"`
	Stage        string     `json:"stage,omitempty"`
}

// lastEvent ends it, whatever happened.
type lastEvent struct {
	Type string `json:"type"`
	agent.Result
	Conversation string             `json:"conversation,omitempty"`
	Session      string             `json:"session,omitempty"`
	Stage        string             `json:"stage,omitempty"`
	Checkpoint   string             `json:"checkpoint,omitempty"`
	Earlier      []string           `json:"earlier_checkpoints,omitempty"` // of the conversation, newest first
	Docs         *doccapture.Result `json:"docs,omitempty"`
	ExitCode     int                `json:"exit_code"`
	Error        string             `json:"error,omitempty"`
}

// reporter shows a run to a person on stderr, or to a program on stdout.
type reporter struct {
	*cli.App
	json bool
	stop context.CancelCauseFunc // for when nobody reads the events any more

	mu      sync.Mutex
	unasked int             // calls that were denied for want of a person
	reply   strings.Builder // not known yet to be the answer

	unprinted error // why the answer is not on stdout
}

func (r *reporter) line(event any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(event)
	if r.Meter.Clear(); err == nil {
		_, err = r.Stdout.Write(termtext.JSON([]byte(text.String())))
	}
	if err != nil {
		r.stop(fmt.Errorf("write an event: %w", err))
	}
	return err
}

func (r *reporter) start(e startEvent) {
	if e.Type = "start"; r.json {
		_ = r.line(e)
		return
	}
	r.Notify(fmt.Sprintf("conversation %s, with %s in %s mode", e.Conversation, e.Model, e.Mode))
	r.status("waiting for the model")
}

func (r *reporter) status(text string) {
	if console.IsTerminal(r.Stderr) {
		r.Meter.Update(text, 0, 0)
	}
}

func (r *reporter) event(e agent.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.json {
		if _ = r.line(e); e.Type == agent.Forked {
			r.Notify(e.Text)
		}
		return
	}
	switch e.Type {
	case agent.Delta:
		r.reply.WriteString(e.Text)
		r.status("the model is writing")
		return
	case agent.Reply:
		if text := strings.TrimSpace(r.reply.String()); text != "" && e.Stop != provider.StopEnd {
			r.Meter.Println(quoted(text))
		}
		r.reply.Reset()
		return
	case agent.ToolCall:
		r.Notify(agentrun.Brief(e.Tool + " " + e.Arguments))
		return
	case agent.Progress:
		r.Meter.Update(e.Text, 0, 0)
		return
	case agent.ToolResult:
		r.result(e)
	case agent.Noted:
		if e.Text != "" {
			r.Notify(e.Text)
		}
		return
	case agent.Retry:
		r.reply.Reset()
		fallthrough
	default:
		r.Notify(e.Text)
	}
	r.status("waiting for the model")
}

func (r *reporter) result(e agent.Event) {
	outcome := e.Result.Outcome
	if e.Result.Unasked {
		r.unasked++
	}
	if e.Result.Failed && outcome == journal.Succeeded { // as when a check ran, and did not pass
		outcome = journal.Failed
	}
	line := fmt.Sprintf("  %s %s", agentrun.Brief(e.Tool), cmp.Or(outcome, "ended"))
	if e.Result.Receipt != "" {
		line += ", receipt " + e.Result.Receipt
	}
	if e.Result.Failed {
		line += ": " + agentrun.Brief(e.Result.Text)
	}
	r.Notify(line)
	for _, notice := range e.Result.Notices {
		r.Notify("  " + notice)
	}
}

// answer prints the answer, which does not wait for notes to be taken. With --json the deltas have given it.
func (r *reporter) answer(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Meter.Clear(); text != "" && !r.json {
		_, r.unprinted = fmt.Fprintln(r.Stdout, termtext.Prose(strings.TrimRight(text, "\n")))
	}
}

// finish prints what the user may want to do next.
func (r *reporter) finish(e lastEvent) error {
	if e.Type = "result"; r.json {
		return r.line(e)
	}
	if r.Meter.Clear(); e.Conversation == "" {
		return r.unprinted
	}
	about := ""
	if e.Usage.Estimated {
		about = "about "
	}
	r.Notify(fmt.Sprintf("turns: %d, tool calls: %d, tokens: %s%d in and %d out", e.Requests, e.Calls, about, e.Usage.InputTokens, e.Usage.OutputTokens))
	if r.unasked > 0 {
		r.Notify(fmt.Sprintf("calls denied with nobody to ask: %d; run this at a terminal, or allow them with --mode or with rules", r.unasked))
	}
	if e.Verification != nil {
		for _, caveat := range agentrun.Caveats(*e.Verification) {
			r.Notify(caveat)
		}
	}
	if e.Stage != "" {
		r.Notify(agentrun.StageAdvice(e.Stage))
	} else if e.Checkpoint != "" {
		r.Notify(agentrun.UndoAdvice(e.Checkpoint))
	}
	if len(e.Earlier) > 0 {
		r.Notify("this conversation's earlier changes are in other checkpoints, to undo in this order: " + strings.Join(e.Earlier, ", "))
	}
	if e.Outcome.Final() {
		r.Notify(fmt.Sprintf("go on with `cordon agent --resume %s -p TASK`", e.Conversation))
	} else {
		r.Notify(fmt.Sprintf("carry on with `cordon agent --resume %s`", e.Conversation))
	}
	return r.unprinted
}
