package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"cordon/internal/conversation"
	"cordon/internal/provider"
)

const (
	fullPercent   = 80   // of the context, at which it is compacted
	summaryTokens = 4096 // at most, and no more than an eighth of either model's context
	minPartBytes  = 1024
	maxEntryBytes = 32 << 10 // of one entry, as the fast model sees it
)

// compact has the older exchanges summarised, and keeps those that fill a quarter of size, or else the last if that fits in roomForLast.
// It does nothing, and returns false, if the older ones come to fewer tokens than least.
func (t *turn) compact(ctx context.Context, size, roomForLast, least int64) (bool, error) {
	entries := t.Conversation.Entries()
	earlier := lastSummary(entries)
	end := cut(entries, earlier.Entries, size/4)
	if end == len(entries) { // the model has not seen these results, and would only ask for them again
		end = cut(entries, max(earlier.Entries, lastExchange(entries)), roomForLast)
	}
	older := entries[earlier.Entries:end]
	gain := weigh(older)
	for i := len(entries) - 1; i >= earlier.Entries; i-- {
		if entries[i].IsTask() { // the current one, which stays
			if i < end {
				gain -= weight(entries[i].Message)
			}
			break
		}
	}
	if gain < least {
		return false, nil
	}

	before := t.Usage
	text, err := t.summarise(ctx, earlier.Text, older)
	if errors.Is(err, errLimit) {
		return false, err
	} else if err != nil {
		return false, fmt.Errorf("summarise the conversation with %s: %w", t.Fast.Name, err)
	}
	t.Conversation.Add(conversation.Entry{Summary: &conversation.Summary{Text: text, Entries: end}})
	t.gauge = gauge{}
	t.Emit(Event{
		Type: Compacted, Text: fmt.Sprintf("%s has summarised the older exchanges; the saved transcript keeps them", t.Fast.Name),
		Usage: &provider.Usage{InputTokens: t.Usage.InputTokens - before.InputTokens, OutputTokens: t.Usage.OutputTokens - before.OutputTokens},
	})
	return true, t.save()
}

// cut returns where the entries begin that fit in room. It never parts a call from its result.
func cut(entries []conversation.Entry, from int, room int64) int {
	end := len(entries)
	for i := end - 1; i >= from; i-- {
		m := entries[i].Message
		if room -= weight(m); room < 0 {
			break
		} else if m != nil && m.Role != provider.Tool {
			end = i
		}
	}
	return end
}

func lastExchange(entries []conversation.Entry) int {
	for i, e := range slices.Backward(entries) {
		if e.Message != nil && e.Message.Role != provider.Tool {
			return i
		}
	}
	return 0
}

// summarise folds entries into a summary, in as many parts as the fast model's context needs.
func (t *turn) summarise(ctx context.Context, summary string, entries []conversation.Entry) (string, error) {
	limit := min(summaryTokens, t.Fast.ContextTokens/8, t.Model.ContextTokens/8)
	room := int(t.Fast.ContextTokens / 2 * bytesPerToken)
	for len(entries) > 0 {
		part, n := render(entries, room)
		if summary != "" {
			part = fenced("summary_so_far", summary) + "\n" + part
		}
		reply, err := t.complete(ctx, t.Fast, provider.Request{
			System: fmt.Sprintf(summaryPrompt, limit/2), MaxOutputTokens: int(limit),
			Messages: []provider.Message{{Role: provider.User, Text: part}},
		}, false)
		switch text := strings.TrimSpace(reply.Message.Text); {
		case errors.Is(err, provider.ErrContextOverflow) && min(room, len(part))/2 >= minPartBytes:
			room = min(room, len(part)) / 2
		case err != nil:
			return "", err
		case text == "" || reply.Stop == provider.StopRefusal:
			return "", errors.New("it wrote no summary; choose another with --fast-model")
		default:
			if summary, entries = clip(text, int(limit)*2*bytesPerToken), entries[n:]; reply.Stop == provider.StopLength {
				summary += "\n[the summary was cut off here]"
			}
		}
	}
	return summary, nil
}

// render writes as many entries as fit in room bytes, and at least one, as text. So the fast model needs no tools.
func render(entries []conversation.Entry, room int) (text string, n int) {
	var all strings.Builder
	for _, e := range entries {
		one := clip(describe(e), min(room, maxEntryBytes))
		if all.Len() > 0 && all.Len()+len(one) > room && one != "" {
			break
		}
		all.WriteString(one)
		n++
	}
	return fenced("transcript", all.String()), n
}

func describe(e conversation.Entry) string {
	var text strings.Builder
	switch m := e.Message; {
	case m == nil:
		return ""
	case e.ByCordon:
		return m.Text + "\n"
	case m.Text != "":
		fmt.Fprintf(&text, "[%s] %s\n", m.Role, m.Text)
	}
	for _, call := range e.Message.ToolCalls {
		fmt.Fprintf(&text, "[call %s] %s %s\n", call.ID, call.Name, call.Arguments)
	}
	for _, result := range e.Message.ToolResults {
		kind := "result"
		if result.IsError {
			kind = "error"
		}
		fmt.Fprintf(&text, "[%s of %s] %s\n", kind, result.CallID, result.Text)
	}
	return text.String()
}

// clip keeps the start and the end of a text that is longer than most bytes.
func clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(fmt.Sprintf("%s\n[%d bytes left out]\n%s", text[:most/2], len(text)-most, text[len(text)-most/2:]), "")
}
