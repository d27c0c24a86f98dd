package agent

import (
	"context"
	"fmt"
	"sync"

	"cordon/internal/memory/capture"
	"cordon/internal/provider"
)

// background is the work that outlasts a turn. Its jobs run in order, and touch no Conversation.
type background struct {
	mu      sync.Mutex
	last    chan struct{}      // closed when every job has ended
	ctx     context.Context    // of every job until the next Settle
	giveUp  context.CancelFunc // ends ctx
	yield   context.CancelFunc // ends the last job's request, but not its writes
	waiting []capture.Exchange // that no model has read yet

	unbooked  provider.Usage // not yet in the conversation's count
	unsettled provider.Usage // not yet returned by Settle
}

// start runs job after the earlier ones. Its second context also ends when a turn begins.
func (b *background) start(job func(ctx, untilTurn context.Context)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx == nil {
		b.ctx, b.giveUp = context.WithCancel(context.Background())
	}
	ctx, earlier, done := b.ctx, b.last, make(chan struct{})
	untilTurn, yield := context.WithCancel(ctx)
	b.last, b.yield = done, yield
	go func() {
		defer close(done)
		defer yield()
		if earlier != nil {
			<-earlier
		}
		job(ctx, untilTurn)
	}()
}

// makeWay drops a request that is under way, since a local server would keep the turn's own waiting behind it.
func (b *background) makeWay() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.yield != nil {
		b.yield()
	}
}

// queue puts exchanges before and after those that wait, and keeps the latest.
func (b *background) queue(before []capture.Exchange, after ...capture.Exchange) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting = append(append(before, b.waiting...), after...)
	b.waiting = b.waiting[max(0, len(b.waiting)-capture.MostExchanges):]
}

func (b *background) count(used provider.Usage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.unbooked, b.unsettled = b.unbooked.Add(used), b.unsettled.Add(used)
}

// drain returns one of b's fields, and empties it.
func drain[T any](b *background, field *T) (value T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	value, *field = *field, value
	return value
}

// book adds the background's tokens to the conversation's, and reports whether there were any.
func (a *Agent) book() bool {
	used := drain(&a.background, &a.background.unbooked)
	a.Conversation.Usage = a.Conversation.Usage.Add(used)
	return used.Total() > 0
}

// Settle waits for the work in the background, and gives it up when ctx ends. No event follows until the next Turn.
// It returns the tokens that such work has used since the last Settle, which no Result counts, and adds them to the conversation's.
// Call it between turns: before the Runner or the models are closed, and before another Agent takes the conversation.
func (a *Agent) Settle(ctx context.Context) provider.Usage {
	b := &a.background
	b.mu.Lock()
	last, giveUp := b.last, b.giveUp
	b.mu.Unlock()
	if last != nil {
		select {
		case <-last:
		case <-ctx.Done():
		}
		giveUp()
		<-last
		b.mu.Lock()
		b.last, b.ctx = nil, nil
		b.mu.Unlock()
	}
	if a.book() {
		if err := a.Conversation.Amend(); err != nil {
			a.Emit(Event{Type: Notice, Text: fmt.Sprintf("the saved conversation lacks the tokens that taking notes used: %v", err)})
		}
	}
	return drain(b, &b.unsettled)
}
