package chat_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"cordon/internal/chat/screen"
)

// fake is a Screen whose user follows a script. A question that the script does not expect fails the test.
type fake struct {
	t *testing.T

	mu     sync.Mutex
	items  []screen.Item
	status screen.Status
	script []any // a Verdict, picked, typed, closed, or a function that returns one

	approvals []screen.Approval
	pickers   []screen.Picker
	forms     []screen.Form
}

type (
	picked string
	typed  string
	closed struct{}
)

func (f *fake) index(id string) int {
	return slices.IndexFunc(f.items, func(item screen.Item) bool { return id != "" && item.ID == id })
}

func (f *fake) Show(item screen.Item) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i := f.index(item.ID); i >= 0 {
		f.items[i] = item
	} else {
		f.items = append(f.items, item)
	}
}

func (f *fake) Stream(id, text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.index(id) < 0 {
		f.items = append(f.items, screen.Item{ID: id, Kind: screen.Answer})
	}
	f.items[f.index(id)].Text += text
}

func (f *fake) Remove(id string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.items = slices.DeleteFunc(f.items, func(item screen.Item) bool { return item.ID == id })
}

func (f *fake) Reset(items []screen.Item) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.items = items
}

func (f *fake) SetStatus(s screen.Status) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.status = s
}

func (f *fake) activity() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.status.Activity
}

func (f *fake) next(question any) any {
	if len(f.script) == 0 {
		f.t.Errorf("an unexpected question: %+v", question)
		return closed{}
	}
	step := f.script[0]
	f.script = f.script[1:]
	if do, is := step.(func() any); is {
		return do()
	}
	return step
}

func (f *fake) Approve(ctx context.Context, a screen.Approval) (screen.Verdict, error) {
	f.approvals = append(f.approvals, a)
	verdict, _ := f.next(a).(screen.Verdict)
	return verdict, ctx.Err()
}

func (f *fake) Pick(_ context.Context, p screen.Picker) (string, bool, error) {
	f.pickers = append(f.pickers, p)
	value, chosen := f.next(p).(picked)
	if chosen && !slices.ContainsFunc(p.Choices, func(c screen.Choice) bool { return c.Value == string(value) }) {
		f.t.Errorf("%s is not among %+v", value, p)
	}
	return string(value), chosen, nil
}

func (f *fake) Compose(_ context.Context, form screen.Form) (string, bool, error) {
	f.forms = append(f.forms, form)
	text, sent := f.next(form).(typed)
	return string(text), sent, nil
}

// text is the transcript, with each item's kind.
func (f *fake) text() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var text strings.Builder
	for _, item := range f.items {
		kind := []string{"task", "answer", "call", "output", "notice", "failure"}[item.Kind]
		if item.Kind == screen.Call {
			kind = []string{"running", "succeeded", "failed", "denied"}[item.State] + " " + item.Title
		}
		fmt.Fprintf(&text, "%s: %s\n", kind, item.Text)
	}
	return text.String()
}
