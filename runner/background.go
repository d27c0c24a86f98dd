package runner

import "sync"

// background is work that goes on after its step. Unlike with a sync.WaitGroup, more may start while somebody waits.
type background struct{ running sync.Map }

// Go starts f.
func (b *background) Go(f func()) {
	done := make(chan struct{})
	b.running.Store(done, nil)
	go func() {
		defer b.running.Delete(done)
		defer close(done)
		f()
	}()
}

// Wait waits for all that was started before.
func (b *background) Wait() {
	for done := range b.running.Range {
		<-done.(chan struct{})
	}
}
