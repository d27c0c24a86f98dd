package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
)

// ErrCancelled is what Interruptible makes of a failure that follows a signal.
var ErrCancelled = errors.New("cancelled")

// Interruptible calls do with a context that Ctrl-C ends. A second one ends the process, in case do is stuck.
func Interruptible(parent context.Context, do func(context.Context) error) error {
	ctx, stop := signal.NotifyContext(parent, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	err := do(ctx)
	if err != nil && ctx.Err() != nil {
		return ErrCancelled
	}
	return err
}

// StopSignals catches the signals that ask Cordon to stop, and the others. That stays in force, so that no late
// one cuts off a record, and a closed stream becomes an error. After signal.Stop, all but a hangup end the process.
func StopSignals(others ...os.Signal) chan os.Signal {
	signals, unread := make(chan os.Signal, 8), make(chan os.Signal, 1)
	signal.Notify(signals, append(others, syscall.SIGINT, syscall.SIGTERM)...)
	signal.Notify(unread, syscall.SIGPIPE)
	if !signal.Ignored(syscall.SIGHUP) { // nohup keeps its meaning
		signal.Notify(signals, syscall.SIGHUP)
		signal.Notify(unread, syscall.SIGHUP) // a closing terminal sends it twice
	}
	return signals
}

// ForwardedSignals are those for a step's command.
func ForwardedSignals() <-chan os.Signal {
	return StopSignals(syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
}
