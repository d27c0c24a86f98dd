package tui

import (
	"context"
	"slices"
	"sync"

	"cordon/internal/chat/screen"
)

// bridge is the Screen. It queues changes for the goroutine that draws, so that a slow terminal never holds up a Chat.
type bridge struct {
	mu      sync.Mutex
	changes []func(*model)
	ready   chan struct{} // has room for one signal
	closed  chan struct{} // once nobody can answer
}

func newBridge() *bridge {
	return &bridge{ready: make(chan struct{}, 1), closed: make(chan struct{})}
}

func (b *bridge) post(change func(*model)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.changes = append(b.changes, change)
	select {
	case b.ready <- struct{}{}:
	default:
	}
}

func (b *bridge) apply(m *model) {
	b.mu.Lock()
	changes := b.changes
	b.changes = nil
	b.mu.Unlock()
	for _, change := range changes {
		change(m)
	}
}

func (b *bridge) Show(item screen.Item)     { b.post(func(m *model) { m.transcript.show(item) }) }
func (b *bridge) Stream(id, text string)    { b.post(func(m *model) { m.transcript.stream(id, text) }) }
func (b *bridge) Remove(id string)          { b.post(func(m *model) { m.transcript.remove(id) }) }
func (b *bridge) SetStatus(s screen.Status) { b.post(func(m *model) { m.status = s }) }

func (b *bridge) Reset(items []screen.Item) {
	items = slices.Clone(items)
	b.post(func(m *model) {
		m.transcript.reset(items)
		m.composer.history, m.composer.back, m.composer.left = nil, 0, nil
		for _, item := range items {
			if item.Kind == screen.Task {
				m.composer.remember(item.Text)
			}
		}
	})
}

func (b *bridge) Approve(ctx context.Context, a screen.Approval) (screen.Verdict, error) {
	got, err := b.ask(ctx, newApproval(a))
	return got.verdict, err
}

func (b *bridge) Pick(ctx context.Context, p screen.Picker) (string, bool, error) {
	p.Choices = slices.Clone(p.Choices)
	got, err := b.ask(ctx, newPicker(p))
	return got.text, got.given, err
}

func (b *bridge) Compose(ctx context.Context, f screen.Form) (string, bool, error) {
	got, err := b.ask(ctx, newForm(f))
	return got.text, got.given, err
}

func (b *bridge) ask(ctx context.Context, c control) (answer, error) {
	q := &question{control: c, reply: make(chan answer, 1)}
	b.post(func(m *model) { m.ask(q) })
	select {
	case a := <-q.reply:
		if ctx.Err() == nil {
			return a, nil
		}
	case <-ctx.Done():
		b.post(func(m *model) { m.withdraw(q) })
	case <-b.closed:
		return answer{}, context.Canceled
	}
	return answer{}, ctx.Err()
}
