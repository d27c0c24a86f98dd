package runner

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"cordon/sandbox"
)

const (
	grace = 3 * time.Second // for a cancelled command to end by itself
	// A wrapper such as npm passes on the Ctrl-C that its child gets anyway. That is not a second one.
	repeatGap = 100 * time.Millisecond
)

var errCancelled = errors.New("cancelled before the command started")

// control carries signals and cancellation to a step, whichever stage it is in.
type control struct {
	ctx  context.Context // ends when the step is cancelled
	stop func()

	mu      sync.Mutex
	cancel  context.CancelCauseFunc
	process sandbox.Process
	signal  syscall.Signal // the one that cancelled the step
	since   time.Time
}

func newControl(parent context.Context, signals <-chan os.Signal) *control {
	c := &control{}
	c.ctx, c.cancel = context.WithCancelCause(context.WithoutCancel(parent))
	if parent.Err() != nil {
		c.send(syscall.SIGTERM)
	}
	done := make(chan struct{})
	c.stop = func() { close(done); c.cancel(nil) }
	go func() {
		for ended := parent.Done(); ; {
			select {
			case sig := <-signals:
				c.send(sig)
			case <-ended:
				ended = nil
				c.send(syscall.SIGTERM)
			case <-done:
				return
			}
		}
	}()
	return c
}

// send forwards a signal. A command that has ended cannot take one, so errors mean nothing here.
func (c *control) send(signal os.Signal) {
	sig, _ := signal.(syscall.Signal)
	c.mu.Lock()
	defer c.mu.Unlock()
	process := c.process
	if sig == syscall.SIGINT || sig == syscall.SIGTERM || sig == syscall.SIGHUP || sig == syscall.SIGKILL {
		if c.signal == 0 {
			c.signal, c.since = sig, time.Now()
			c.cancel(errCancelled)
			if process != nil {
				time.AfterFunc(grace, func() { _ = process.Signal(syscall.SIGKILL) })
				defer func() { _ = process.Signal(syscall.SIGCONT) }() // a stopped command cannot act on it
			}
		} else if sig == syscall.SIGINT && time.Since(c.since) > repeatGap {
			sig = syscall.SIGKILL
		}
	}
	if process != nil {
		_ = process.Signal(sig)
	}
}

func (c *control) cancelled() syscall.Signal {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.signal
}

// run starts cmd, unless the step is cancelled by now, and waits for it.
func (c *control) run(box sandbox.Box, cmd sandbox.Command) (sandbox.Result, error) {
	c.mu.Lock()
	err := errCancelled
	if c.signal == 0 {
		c.process, err = box.Start(cmd)
	}
	process := c.process
	c.mu.Unlock()
	if err != nil {
		return sandbox.Result{}, err
	}
	return process.Wait()
}
