package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"cordon/internal/conversation"
	"cordon/internal/journal"
	"cordon/internal/provider"
	"cordon/internal/tools"
)

// How often one call may fail before the model is warned, and before the turn stops.
const (
	warnAtFailures = 3
	stopAtFailures = 10 // room for waiting on a background process
)

// call runs a tool once the transcript on disk says that it may have run, so that no resumed turn runs it again.
// Its result may take room bytes.
func (t *turn) call(ctx context.Context, call provider.ToolCall, room int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	t.Conversation.Add(conversation.Entry{Started: call.ID})
	if err := t.save(); err != nil {
		t.answer(call, tools.Result{Text: neverStarted, Failed: true, Outcome: journal.Cancelled})
		return err
	}
	t.Calls++
	t.Emit(Event{Type: ToolCall, CallID: call.ID, Tool: call.Name, Arguments: call.Arguments})
	var saveErr error
	result, err := t.Tools.Call(ctx, tools.Request{
		Name: call.Name, Arguments: []byte(call.Arguments),
		Progress: func(message string) { t.Emit(Event{Type: Progress, CallID: call.ID, Text: message}) },
		Spend: func(used provider.Usage) int64 {
			t.Usage, t.Conversation.Usage = t.Usage.Add(used), t.Conversation.Usage.Add(used)
			return t.MaxTokens - t.Usage.Total()
		},
		SaveState: func() error {
			if !reflect.DeepEqual(t.Tools.State(), t.Conversation.State) {
				saveErr = t.save()
			}
			return saveErr
		},
	})
	failures := t.count(call, result)
	if len(result.Text) > room {
		result.Text = clip(result.Text, room) + "\n" + clipped
	}
	if result.Failed && ctx.Err() != nil && result.Outcome != journal.Denied {
		result.Text += "\n" + interrupted
	} else if failures >= warnAtFailures {
		result.Text += "\n" + fmt.Sprintf(repeatedFailure, failures, stopAtFailures)
	}
	if t.answer(call, result); err != nil || saveErr != nil {
		return errors.Join(err, saveErr)
	} else if failures >= stopAtFailures {
		t.facts.Note(journal.TagToolLoop, "the model repeated a call that kept failing")
		return fmt.Errorf("stopped, because the model made the same failing call of %.80q %d times; give it a hint, or choose another model", call.Name, failures)
	}
	return t.save()
}

func (t *turn) answer(call provider.ToolCall, result tools.Result) {
	t.Conversation.Add(conversation.Entry{Receipt: result.Receipt, Message: &provider.Message{
		Role: provider.Tool, ToolResults: []provider.ToolResult{{CallID: call.ID, Text: result.Text, IsError: result.Failed}},
	}})
	t.Emit(Event{Type: ToolResult, CallID: call.ID, Tool: call.Name, Result: &result})
}

// count returns how often this call has failed with nothing changed in between. A test that fails again after an edit is no loop.
func (t *turn) count(call provider.ToolCall, result tools.Result) int {
	arguments := call.Arguments
	if value := new(any); json.Unmarshal([]byte(arguments), value) == nil {
		canonical, _ := json.Marshal(value)
		arguments = string(canonical)
	}
	key := journal.Hash(call.Name, arguments)
	if result.Failed {
		t.failures[key]++
	} else if delete(t.failures, key); slices.ContainsFunc(t.Tools.Tools(), func(tool tools.Tool) bool { return tool.Name == call.Name && !tool.ReadOnly }) {
		clear(t.failures)
	}
	return t.failures[key]
}

// closeCalls gives a result to each call of the last reply that has none, and runs nothing.
// With elsewhere, another writer is still at work on them.
func (t *turn) closeCalls(elsewhere bool) {
	started, answered := map[string]bool{}, map[string]bool{}
	for _, e := range slices.Backward(t.Conversation.Entries()) {
		if started[e.Started] = true; e.Message == nil {
			continue
		}
		for _, result := range e.Message.ToolResults {
			answered[result.CallID] = true
		}
		for _, call := range e.Message.ToolCalls {
			switch {
			case answered[call.ID]:
			case elsewhere:
				t.answer(call, tools.Result{Text: runsElsewhere, Failed: true, Outcome: journal.Unknown})
			case started[call.ID]:
				t.answer(call, tools.Result{Text: outcomeUnknown, Failed: true, Outcome: journal.Unknown})
			default:
				t.answer(call, tools.Result{Text: neverStarted, Failed: true, Outcome: journal.Cancelled})
			}
		}
		if e.Message.Role != provider.Tool {
			return
		}
	}
}
