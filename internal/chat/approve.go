package chat

import (
	"context"
	"strings"

	"cordon/internal/agentrun"
	"cordon/internal/chat/screen"
	"cordon/internal/tools"
)

// grant is what an "always" covers: one exact call, or with no tool every edit of a file.
type grant struct{ tool, summary, detail string }

func editsFile(a tools.Approval) bool {
	return a.Effect == tools.Edits && (a.Tool == "write_file" || a.Tool == "edit_file")
}

// offer returns what an "always" would cover, in words too. With no words, the call is asked for each time.
func (c *Chat) offer(a tools.Approval) (grant, string) {
	switch {
	case a.ByPolicy:
	case editsFile(a):
		if p, err := c.open.runner.Reload(c.open.setting); err == nil && tools.AutoEdit.Check(p) == nil {
			return grant{}, "every file edit in this conversation"
		}
	case a.Tool == "shell" || a.Tool == "git" || a.Tool == "verify":
		return grant{a.Tool, a.Summary, a.Detail}, "this exact command in this conversation"
	}
	return grant{}, ""
}

func (c *Chat) approve(ctx context.Context, a tools.Approval) (bool, error) {
	covers, always := c.offer(a)
	if always != "" && c.always[covers] {
		return true, nil
	}
	question := screen.Approval{Title: a.Summary, Reason: a.Reason, Detail: a.Detail, Diff: editsFile(a), Always: always}
	if a.Detail == "" { // a step's own question, which may be long
		question.Title, question.Detail = a.Tool, a.Summary
	}
	verdict, err := c.display.Approve(ctx, question)
	if err != nil {
		return false, err
	}
	if verdict == screen.Always && always != "" {
		c.always[covers] = true
	}
	return verdict != screen.Reject, nil
}

// answer is ask_user. A form that is closed gives no answer, and the model goes on.
func (c *Chat) answer(ctx context.Context, question string, options []string) (string, error) {
	text, sent, err := c.display.Compose(ctx, screen.Form{Title: "The model asks", Prompt: question, Options: options, Action: "answer"})
	if !sent {
		return "", err
	}
	return agentrun.Choose(strings.TrimSpace(text), options), nil
}
