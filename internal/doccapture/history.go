package doccapture

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"cordon/internal/conversation"
	"cordon/internal/provider"
	"cordon/internal/shield"
)

const (
	maxExcerpts     = 12
	maxTasks        = 3 // among them
	maxExcerptRunes = 2000
	maxExcerptBytes = 16_000 // of all
)

// use is a successful call of a file tool.
type use struct {
	path  string
	wrote bool
}

// uses lists them, the latest first.
func uses(entries []conversation.Entry) (all []use) {
	calls := map[string]provider.ToolCall{}
	for _, e := range entries {
		if e.Message == nil {
			continue
		}
		for _, call := range e.Message.ToolCalls {
			calls[call.ID] = call
		}
		for _, result := range e.Message.ToolResults {
			var arguments struct{ Path string }
			call := calls[result.CallID]
			if !result.IsError && among("read_file write_file edit_file", call.Name) && json.Unmarshal([]byte(call.Arguments), &arguments) == nil {
				all = append(all, use{arguments.Path, call.Name != "read_file"})
			}
		}
	}
	slices.Reverse(all)
	return all
}

func lastTurn(entries []conversation.Entry) []conversation.Entry {
	for i, e := range slices.Backward(entries) {
		if e.IsTask() {
			return entries[i:]
		}
	}
	return nil
}

// Worthwhile reports whether the last turn changed a file with the file tools, or read two.
func Worthwhile(c *conversation.Conversation) bool {
	all := uses(lastTurn(c.Entries()))
	return len(all) > 1 || len(all) == 1 && all[0].wrote
}

var handsOff = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)\b(read[- ]only|(do not|don['’]t|never) (edit|change|write|modify|touch)|ask (me )?before (modifying|editing|changing)|` +
		`no (edits|changes|writes)|only (inspect|review|explain))\b`)
})

// AsksForNoEdits reports whether any task seems to. It errs towards yes.
func AsksForNoEdits(c *conversation.Conversation) bool {
	return slices.ContainsFunc(c.Entries(), func(e conversation.Entry) bool { return e.IsTask() && handsOff().MatchString(e.Message.Text) })
}

// excerpts takes the latest tasks, and then the model's prose since the last. No thinking, call or result is among them.
func excerpts(entries []conversation.Entry, screen *shield.Screen, room int) (kept []source) {
	var tasks, prose []int
	for i, e := range slices.Backward(entries) {
		if e.IsTask() && len(tasks) < maxTasks {
			tasks = append(tasks, i)
		} else if m := e.Message; len(tasks) == 0 && m != nil && m.Role == provider.Assistant && m.Text != "" {
			prose = append(prose, i)
		}
	}
	for _, i := range slices.Concat(tasks, prose) {
		m := entries[i].Message
		if len(kept) == maxExcerpts || screen.Check(m.Text).Withheld { // before the cut, which could split a credential
			continue
		}
		s := source{name: fmt.Sprintf("%s:%d", m.Role, i+1), text: fmt.Sprintf("%.*s", maxExcerptRunes, m.Text), role: m.Role}
		if s.cut = len(s.text) < len(m.Text); encoded(s.show()) <= room {
			room -= encoded(s.show())
			kept = append(kept, s)
		}
	}
	return kept
}
