package tui

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"cordon/internal/chat/screen"
)

// work is the one call of the Chat that may be under way.
type work struct {
	began       time.Time
	cancel      context.CancelFunc
	interrupted time.Time
	cycles      bool // it changes the mode
}

// begin runs call on a goroutine of its own, and then done on the one that draws.
func (m *model) begin(call func(context.Context) error, done func(error)) {
	ctx, cancel := context.WithCancel(m.ctx)
	w := &work{began: time.Now(), cancel: cancel}
	m.work = w
	m.running.Go(func() {
		err := contained(ctx, call)
		cancel()
		m.bridge.post(func(*model) {
			m.work = nil
			if err != nil || !w.interrupted.IsZero() {
				m.unqueue()
			}
			done(err)
			m.next()
		})
	})
}

// contained keeps a panic from leaving the terminal raw and the conversation unsaved.
func contained(ctx context.Context, call func(context.Context) error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("this is a bug in Cordon; please report it: %v\n%s", cause, debug.Stack())
		}
	}()
	return call(ctx)
}

// next begins what was asked for during the last work.
func (m *model) next() {
	switch {
	case m.ended || m.work != nil:
	case m.cycles > 0:
		m.cycles--
		m.begin(m.chat.CycleMode, m.report)
		m.work.cycles = true
	case len(m.queued) > 0:
		text := m.queued[0]
		m.queued = m.queued[1:]
		m.submit(text)
	}
}

func (m *model) unqueue() {
	m.composer.giveBack(m.queued...)
	m.queued, m.cycles = nil, 0
}

func (m *model) start() {
	m.begin(func(ctx context.Context) error { return m.chat.Start(ctx, m.bridge) }, func(err error) {
		m.ended, m.failure = err != nil, err
	})
}

func (m *model) submit(text string) {
	var quit bool
	m.transcript.atEnd = true
	m.begin(func(ctx context.Context) (err error) {
		quit, err = m.chat.Submit(ctx, text)
		return err
	}, func(err error) {
		if errors.Is(err, screen.ErrKeepDraft) {
			m.composer.giveBack(text)
		}
		m.report(err)
		m.ended = quit
	})
}

func (m *model) quit() {
	m.begin(m.chat.Quit, func(err error) {
		m.report(err)
		m.ended = err == nil
	})
}

func (m *model) interrupt() {
	if m.work.cancel(); m.work.interrupted.IsZero() {
		m.work.interrupted = time.Now()
	}
}

// stuck reports whether work has outlasted its interruption by so much that the user needs another way out.
func (m *model) stuck() bool {
	return m.work != nil && !m.work.interrupted.IsZero() && time.Since(m.work.interrupted) > 5*time.Second
}

func (m *model) report(err error) {
	switch {
	case err == nil:
		return
	case err.Error() == context.Canceled.Error(): // any more words may be worth reading
		m.transcript.show(screen.Item{Kind: screen.Notice, Text: "Interrupted."})
	default:
		m.transcript.show(screen.Item{Kind: screen.Failure, Text: err.Error()})
	}
	m.transcript.atEnd = true
}
