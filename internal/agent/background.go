package agent

import (
	"context"
	"sync"

	"cordon/internal/provider"
)

// background is the work that outlasts a turn. Its jobs run in order, and touch no Conversation.
type background struct {
	mu      sync.Mutex
	last    chan struct{} // closed when every job has ended
	ctx     context.Context
	giveUp  context.CancelFunc
	waiting int

	unbooked  provider.Usage // not yet in the conversation's count
	unsettled provider.Usage // not yet returned by Settle
}

// Settle waits for the work in the background, and gives it up when ctx ends. No event follows until the next Turn.
// It returns the tokens that such work has used since the last Settle, which no Result counts, and adds them to the conversation's.
// Call it between turns: before the Runner or the models are closed, and before another Agent takes the conversation.
func (a *Agent) Settle(ctx context.Context) provider.Usage {
	b := &a.background
	b.mu.Lock()
	last, giveUp := b.last, b.giveUp
	b.last, b.ctx, b.giveUp = nil, nil, nil
	b.mu.Unlock()
	if last != nil {
		select {
		case <-last:
		case <-ctx.Done():
		}
		giveUp()
		<-last
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	used := b.unsettled
	b.unsettled = provider.Usage{}
	return used
}
